import pytest

from tests.support.serving import push_body, serving_here


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    names = {"allowed_host": ("Tunnel.test",), "public_url": "https://lab.test:443/mon"}
    with serving_here(tmp_path_factory.mktemp("server"), **names) as running:
        yield running


@pytest.mark.parametrize(
    "host", ["localhost:9", "LOCALHOST", "127.0.0.1:6006", "[::1]:6006", "a.localhost", "tunnel.test:1", "lab.test"]
)
def test_its_own_names_are_answered(server, host):
    assert server.http.get("/api/v1/runs", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize("host", ["other.test", "localhost.other.test", "127.0.0.1.other.test", "notlocalhost", "["])
@pytest.mark.parametrize("path", ["/", "/api/v1/runs", "/_dash-layout", "/signin"])
def test_another_name_is_refused(server, host, path):
    answer = server.http.get(path, headers={"Host": host})
    assert (answer.status_code, "--allowed-host" in answer.text) == (403, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "http://localhost:7", "Host": "localhost:7"}, 200),
        ({"Origin": "https://lab.test"}, 200),
        ({"Origin": "http://proxy.test:81", "X-Forwarded-Host": "proxy.test:81"}, 200),
        ({"Origin": "https://proxy.test", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://localhost:8", "Host": "localhost:7"}, 403),
        ({"Origin": "http://localhost:8", "Host": "localhost"}, 403),
        ({"Origin": "https://lab.test.other.test"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
    ids=str,
)
def test_only_programs_and_its_own_pages_can_change_things(server, headers, status):
    assert server.http.post("/api/v1/metrics", json=push_body("a", [1.0]), headers=headers).status_code == status


def test_a_link_from_another_site_opens_but_not_in_a_frame(server):
    answer = server.http.get("/api/v1/runs", headers={"Sec-Fetch-Site": "cross-site"})
    assert (answer.status_code, answer.headers["X-Frame-Options"]) == (200, "SAMEORIGIN")
    assert "Access-Control-Allow-Origin" not in answer.headers
