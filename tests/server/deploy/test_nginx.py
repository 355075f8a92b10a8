import shutil
import socket
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from tests.support.events import write_run
from tests.support.needs import need
from tests.support.postgres import free_port
from tests.support.receivers import Receiver
from tests.support.serving import bearer, push_body
from tests.support.waiting import wait_for

CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location / {{ return 404; }}
        location /mon/ {{ {location} }}
    }}
}}
"""
LOCATIONS = {
    "stripping": "proxy_pass http://127.0.0.1:{port}/;",
    "keeping": "proxy_pass http://127.0.0.1:{port}; proxy_set_header Host $http_host;",
}


@contextmanager
def nginx(folder, port, location):
    program = need(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    (folder / "nginx.conf").write_text(CONFIG.format(port=port, location=location))

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_for(listens, 20)
            yield
        finally:
            process.terminate()


@pytest.mark.slow
@pytest.mark.parametrize("style", LOCATIONS)
def test_pages_assets_api_and_alert_links_behind_nginx(serve, page, logdir, tmp_path, style):
    outer, inner = free_port(), free_port()
    public = f"http://localhost:{outer}"
    (added := tmp_path / "more").mkdir()
    with Receiver() as receiver, nginx(tmp_path, outer, LOCATIONS[style].format(port=inner)):
        serve(
            *("--port", inner, "--path_prefix", "/mon", "--public-url", public, "--token", "boss"),
            *("--logdir", logdir, "--allowed-root", added, "--webhook", receiver.url),
        )
        write_run(logdir / "sweep/lr 0.1", nan_from=40)
        link = receiver.wait_for(1)[0]["data"]["url"]
        assert link.startswith(f"{public}/mon/run?")

        with httpx.Client(base_url=f"{public}/mon", headers=bearer("boss"), timeout=90, trust_env=False) as http:
            http.post("/api/v1/metrics", json=push_body("pushed", [1.0])).raise_for_status()
            assert http.get("/openapi.json").json()["servers"] == [{"url": "/mon"}]

        # Apart from `page`, which would count the 401 as an error.
        visitor = page.context.new_page()
        visitor.goto(link)
        visitor.get_by_label("Token").fill("boss")
        visitor.get_by_role("button", name="Sign in").click()
        visitor.wait_for_url(link, wait_until="commit")
        visitor.close()

        page.goto(link)
        page.locator(".chart .main-svg").first.wait_for()
        assert page.evaluate("document.cookie") == ""
        page.goto(f"{public}/mon")
        page.get_by_role("link", name="pushed").wait_for()
        page.get_by_role("button", name="Add logdir").click()
        write_run(added / "late")
        page.get_by_label("Path").fill(str(added))
        page.get_by_role("button", name="Add", exact=True).click()
        page.get_by_role("link", name="more/late").wait_for()
        page.goto(f"{public}/mon/docs")
        page.get_by_text("/api/v1/scalars").first.wait_for()
