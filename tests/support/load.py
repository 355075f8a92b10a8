"""Work for a server that is being mistreated, and the check that none of it was lost or doubled."""

import threading
from collections import Counter
from contextlib import suppress

import httpx

from stepwatch.store.database import Database
from tests.support.events import NAN, START, append, curve, falling_loss, header
from tests.support.ingesting import stored_points
from tests.support.serving import figures_of, push_body, runs_of
from tests.support.waiting import wait_for

BATCH = 20
BATCHES_PER_RUN = 4
LOSSES = falling_loss(BATCH * (BATCHES_PER_RUN - 1)) + [NAN] * BATCH


class Load:
    """Trains run after run into NaN, each on disk and pushed, until `finish`. A push is repeated until it is taken."""

    def __init__(self, logdir, url, pause_seconds=0.03, max_runs=300):
        self.url, self.acknowledged, self.refusals = url, 0, []
        self._logdir, self._pause_seconds, self._max_runs, self._runs = logdir, pause_seconds, max_runs, 0
        self._enough, self._abandoned = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._train, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._abandoned.set()

    def wait_for_more(self, batches=BATCHES_PER_RUN):
        wanted = self.acknowledged + batches
        wait_for(lambda: self.acknowledged >= wanted)

    def finish_and_check(self, http, database_url, receiver):
        """Every point is there once, and every run was reported under one id. Returns how often each id came.

        `database_url` is called once the server has stored everything.
        """
        self._enough.set()
        wait_for(lambda: not self._thread.is_alive())
        assert {answer.status_code for answer in self.refusals} <= {503}
        names = sorted(f"{kind}-{n}" for kind in ("disk", "pushed") for n in range(self._runs))
        expected = dict.fromkeys(names, (len(LOSSES), len(LOSSES) - BATCH))
        wait_for(lambda: {name: (r["points"], r["first_step"]) for name, r in runs_of(http).items()} == expected)
        with Database(database_url()) as database:
            points = sorted((run, step, value) for run, _, step, value, _ in stored_points(database))
        assert points == [(name, step, repr(value)) for name in names for step, value in enumerate(LOSSES)]

        def told():
            return {each.headers["webhook-id"]: each.json["data"]["run"]["name"] for each in list(receiver.requests)}

        wait_for(lambda: len(told()) >= len(names) and not figures_of(http)["stepwatch_deliveries_pending"])
        assert sorted(told().values()) == names
        return Counter(request.headers["webhook-id"] for request in receiver.requests)

    def _train(self):
        with httpx.Client(timeout=90, trust_env=False) as http:
            while not self._enough.is_set() and self._runs < self._max_runs:
                for step in range(0, len(LOSSES), BATCH):
                    losses = LOSSES[step : step + BATCH]
                    records = curve(losses, first_step=step, started=START + step)
                    append(self._logdir / f"disk-{self._runs}", (b"" if step else header()) + records)
                    if not self._push(http, push_body(f"pushed-{self._runs}", losses, step), key=str(step)):
                        return
                self._runs += 1

    def _push(self, http, body, key):
        while not self._abandoned.wait(self._pause_seconds):
            with suppress(httpx.TransportError):
                answer = http.post(f"{self.url}/api/v1/metrics", json=body, headers={"Idempotency-Key": key})
                if answer.is_success:
                    self.acknowledged += 1
                    return True
                self.refusals.append(answer)
        return False
