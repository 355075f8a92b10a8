"""A real server, a growing event file, a real HTTP receiver and a browser."""

from playwright.sync_api import expect

from tests.support.events import NAN, START, append, curve, write_run
from tests.support.receivers import Receiver

PATIENCE_MS = 90_000


def test_a_run_goes_nan_and_its_first_bad_step_reaches_the_page_and_the_webhook(serve, page, logdir, tmp_path):
    write_run(logdir / "baseline", steps=140)
    write_run(logdir / "experiment", steps=140, seed=1)
    with Receiver() as receiver:
        server = serve("--logdir", logdir, "--webhook", receiver.url, "--allowed-root", tmp_path)
        page.goto(server.url)
        row = page.locator(".ag-row", has=page.get_by_role("link", name="experiment"))
        expect(row).to_contain_text("Healthy", timeout=PATIENCE_MS)

        broken = curve([NAN] * 20, first_step=140, started=START + 140)
        for piece in (broken[:25], broken[25:400], broken[400:]):
            append(logdir / "experiment", piece)
        (alert,) = receiver.wait_for(1)
        assert (alert["type"], alert["data"]["run"]["name"], alert["data"]["run"]["first_step"]) == (
            "run.failed",
            "experiment",
            140,
        )

        expect(row).to_contain_text("Failed", timeout=PATIENCE_MS)
        expect(row).to_have_attribute("row-index", "0")
        expect(row).to_contain_text("140")
        row.get_by_role("link", name="experiment").click()
        expect(page.locator(".chart .annotation").first).to_contain_text("140", timeout=PATIENCE_MS)
        assert page.url == alert["data"]["url"]
        page.goto("about:blank")

        # A restart remembers an added logdir, and sends nothing twice.
        server.http.post(
            "/api/v1/sources", json={"logdir": str(write_run(logdir.with_name("more") / "late").parents[1])}
        )
        assert server.stop() == 0
        server = serve("--logdir", logdir, "--webhook", receiver.url)
        append(tmp_path / "more" / "late", curve([NAN] * 5, first_step=60, started=START + 60))
        assert [alert["data"]["run"]["name"] for alert in receiver.wait_for(2)] == ["experiment", "more/late"]
