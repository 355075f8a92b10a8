import socket
import subprocess
import sys
import time

import pytest

import stepwatch_client
from stepwatch_client import _outbox, _sender
from tests.support.receivers import Answer, Receiver
from tests.support.waiting import wait_for


class Proxy(Receiver):
    """Stands before the real server. Its `answers` come first, and it can lose the server's."""

    path = ""
    answers_to_lose = 0

    def judge(self, request):
        key = {"Idempotency-Key": request.headers["idempotency-key"]}
        real = self.target.post(request.path, content=request.body, headers=key)
        self.answers_to_lose -= 1
        return Answer(504) if self.answers_to_lose >= 0 else Answer(real.status_code, real.text)


@pytest.fixture
def proxy(served, server):
    with Proxy() as running:
        running.target, served.url = server.http, running.url
        yield running


def log_steps(run, steps):
    for step in steps:
        run.log({"loss": 1.0}, step)


def spooled(spool):
    return list(spool.rglob("*.json"))


def test_an_outage_is_spooled_and_sent_afterwards(served, proxy, spool, caplog):
    proxy.stop()
    with served.init() as run:
        log_steps(run, range(50))
        wait_for(lambda: any(b'"step":49' in path.read_bytes() for path in spooled(spool)))
        proxy.start()
        wait_for(lambda: not spooled(spool))
        log_steps(run, range(50, 100))
    assert list(served.curve("loss")) == list(range(100))
    assert len(caplog.messages) == 1


def test_a_lost_answer_doubles_nothing(served, proxy):
    with served.init() as run:
        proxy.wait_for(1)
        proxy.answers_to_lose = 2
        log_steps(run, [0])
        proxy.wait_for(2)
    assert served.report()["points"] == 1


@pytest.mark.parametrize(
    "answer",
    [Answer(401), Answer(500), Answer(503), Answer(200, "<html>Sign in"), Answer(302, headers={"location": "/other"})],
)
def test_an_answer_that_may_change_keeps_the_push(served, proxy, answer):
    with served.init() as run:
        proxy.wait_for(1)
        proxy.answers.append(answer)
        log_steps(run, [0])
        wait_for(lambda: served.report()["points"])
    assert {request.path for request in proxy.requests} == {"/api/v1/metrics"}


@pytest.mark.parametrize("answers", [[Answer(422, '{"detail": "why"}')], [Answer(500, '{"detail": "why"}')] * 2])
def test_a_push_that_is_never_taken_holds_back_no_other(served, proxy, caplog, monkeypatch, answers):
    monkeypatch.setattr(_sender, "_MAX_FAULTS", 2)
    proxy.answers.extend(answers)
    run = served.init()
    log_steps(run, [0])
    wait_for(served.report)
    assert not run.finish()
    assert served.report()["points"] == 1
    assert "refused metrics" in caplog.messages[-1]
    assert "why" in caplog.messages[-1]


@pytest.mark.parametrize("sender", ["the next run", "the command"])
def test_what_a_finished_process_left_is_sent_later(served, proxy, spool, sender):
    proxy.stop()
    run = served.init(token="s3cret")
    log_steps(run, range(10))
    assert not run.finish(ValueError("bad batch"))
    assert not any(b"s3cret" in path.read_bytes() for path in spooled(spool))
    proxy.start()
    if sender == "the command":
        subprocess.run([sys.executable, "-m", "stepwatch_client", "--url", proxy.url], check=True, capture_output=True)
    else:
        with stepwatch_client.init(f"after {served.name}", url=proxy.url) as other:
            wait_for(lambda: not spooled(spool))
        assert not other.should_stop()
    assert (served.report()["points"], served.report()["verdict"]) == (10, "failed")
    assert not spooled(spool)


def test_a_server_that_never_answers_holds_up_neither_log_nor_finish(spool):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        started = time.monotonic()
        run = stepwatch_client.init("a", url=f"127.0.0.1:{mute.getsockname()[1]}")
        log_steps(run, range(1000))
        assert not run.finish(timeout=0.05)
        assert time.monotonic() - started < 20
    assert sum(path.read_text().count('"step"') for path in spooled(spool)) == 1000


def test_with_no_room_on_disk_memory_holds_the_newest(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setattr(_outbox, "MAX_MEMORY_BYTES", 8)
    outbox = _outbox.Outbox(tmp_path / "file", "http://localhost")
    for key in "abc":
        outbox.add(key, key.encode() * 4)
    outbox.spool()
    assert (len(outbox), outbox.first()[1]) == (2, b"bbbb")
    assert "dropped" in caplog.text


def test_a_burst_is_cut_into_pushes_that_a_proxy_takes(served, proxy):
    proxy.gate.clear()
    with served.init() as run:
        for _ in range(1000):
            run.log({f"{number}{'x' * 100}": 1.0 for number in range(20)})
        proxy.gate.set()
    assert served.report()["points"] == 20_000
    assert max(len(request.body) for request in proxy.requests) < 1_000_000
