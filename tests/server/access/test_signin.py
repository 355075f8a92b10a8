import httpx
import pytest

from tests.support.serving import push_body, serving_here

BROWSER = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tokens = {"token": ("boss",), "read_token": ("viewer",), "push_token": ("trainer",)}
    with serving_here(tmp_path_factory.mktemp("server"), path_prefix="/mon", **tokens) as running:
        yield running


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url, headers=BROWSER, timeout=90, trust_env=False) as client:
        yield client


def test_the_link_sets_a_cookie_and_takes_the_token_out_of_the_address(http):
    answer = http.get("/run?name=a%2Fb&token=boss")
    assert (answer.status_code, answer.headers["Location"]) == (303, "/mon/run?name=a%2Fb")
    cookie = answer.headers["Set-Cookie"]
    assert {"HttpOnly", "Path=/mon", "SameSite=lax"} < set(cookie.split("; "))
    assert "boss" not in cookie
    assert "Secure" not in cookie
    assert http.post("/api/v1/metrics", json=push_body("a", [1.0])).status_code == 200


def test_behind_https_the_cookie_is_secure(http):
    assert "Secure" in http.get("/?token=boss", headers={"X-Forwarded-Proto": "https"}).headers["Set-Cookie"]


def test_a_session_has_its_tokens_role_until_signing_out(http):
    assert http.post("/signin", data={"token": " viewer\n"}).status_code == 303
    assert "signed in as read-only" in http.get("/signin").text
    assert http.get("/api/v1/runs").status_code == 200
    assert http.delete("/api/v1/runs?run=a").status_code == 403
    http.post("/signin", data={"signout": "1"})
    assert http.get("/api/v1/runs").status_code == 401


@pytest.mark.parametrize(("token", "said"), [("nope", "not one of"), ("é", "not one of"), ("trainer", "only push")])
def test_a_refused_token_gets_the_form_again(http, token, said):
    answer = http.post("/signin", data={"token": token, "next": '/"><script>'})
    assert (answer.status_code, "Set-Cookie" in answer.headers) == (401, False)
    assert said in answer.text
    assert "<script>" not in answer.text


@pytest.mark.parametrize("elsewhere", ["//other.test", "/\\other.test", "https://other.test", "/\t/other.test", ""])
def test_signing_in_never_leads_to_another_site(http, elsewhere):
    assert http.post("/signin", data={"token": "boss", "next": elsewhere}).headers["Location"] == "/mon/"


def test_a_cookie_does_not_serve_a_page_on_another_port(http):
    http.get("/?token=boss")
    other_page = {"Origin": "http://localhost:1", "Sec-Fetch-Site": "same-site"}
    assert http.post("/api/v1/metrics", json=push_body("b", [1.0]), headers=other_page).status_code == 403


def test_a_stranger_cannot_send_a_large_form(http):
    assert http.post("/signin", data={"token": "x" * 100_000}).status_code == 413
