import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from argon2 import PasswordHasher
from sqlalchemy import update

from boneage.node.console import api, passwords, users
from boneage.node.console.access import SESSION_COOKIE
from boneage.node.console.app import PAGES
from boneage.node.console.links import login_link
from boneage.node.ledger.accounts import CredentialRow, LoginAttemptRow, Role
from boneage.node.ledger.audit import AuditRow
from tests.console.sites import PASSWORD, log_in


@pytest.fixture(autouse=True)
def cheap_hashes(monkeypatch):
    monkeypatch.setattr(passwords, "_hasher", PasswordHasher(time_cost=1, memory_cost=8, parallelism=1))


def routes(*routers):
    found = [(method, route.path) for router in routers for route in router.routes for method in route.methods]
    return [(method, re.sub(r"{\w+}", "1", path)) for method, path in found if not path.startswith("/login")]


PAGE_ROUTES, API_ROUTES = routes(*PAGES), routes(api.router)


def test_a_stranger_gets_nothing_but_the_login_page(site):
    site.study()
    stranger = site.stranger()
    assert len(PAGE_ROUTES) > 20
    for method, path in PAGE_ROUTES:
        answer = stranger.request(method, path)
        assert (answer.status_code, urlsplit(answer.headers["location"]).path) == (303, "/login"), path
    for method, path in API_ROUTES:
        assert stranger.request(method, path, headers={"Authorization": "Bearer wrong"}).status_code == 401, path
    assert "boneage user add" in stranger.get("/login").text
    assert log_in(stranger, "admin", "admin").status_code == 422


def test_health_and_metrics_need_no_login_and_name_no_patient(site):
    site.study(PatientName="MARKER^NAME", PatientID="MARKER-ID")
    health, metrics = (site.stranger().get(path) for path in ("/health", "/metrics"))
    assert (health.status_code, health.json()["problems"][0]) == (503, "No listener is running.")
    assert 'outcome="assessed"' in metrics.text
    assert "MARKER" not in health.text + metrics.text


def test_every_form_needs_its_own_sessions_token(site):
    site.study()
    browser, other = site.browser("admin", Role.ADMINISTRATOR), site.browser("reader2")
    ours, theirs = (re.search(r'name="csrf" value="(\w+)"', each.get("/").text)[1] for each in (browser, other))
    for path in [path for method, path in PAGE_ROUTES if method == "POST"]:
        for token, headers in (("", {}), (theirs, {}), ("é", {}), (ours, {"sec-fetch-site": "same-site"})):
            assert browser.post(path, data={"csrf": token}, headers=headers).status_code == 403, path
    assert site.stranger().post("/login", data={"name": "admin", "password": PASSWORD}).status_code == 403


def test_a_session_is_no_token_and_a_token_is_no_session(site):
    browser, program = site.browser(), site.api()
    session, token = browser.cookies[SESSION_COOKIE], program.headers["authorization"].split()[1]
    assert browser.get("/api/studies").status_code == 401
    assert browser.get("/api/studies", headers={"Authorization": f"Bearer {session}"}).status_code == 401
    assert site.stranger(cookies={SESSION_COOKIE: token}).get("/").status_code == 303


def test_a_reader_cannot_administer(site):
    browser, program = site.browser(), site.api()
    answers = [
        *(browser.get(path) for path in ("/audit", "/users")),
        browser.submit("/users", name="x", password=PASSWORD),
        browser.submit("/users/reader1", role="administrator"),
        browser.submit("/notices/1/dismiss"),
        *(program.get(path) for path in ("/api/audit", "/api/users", "/api/notices")),
        program.post("/api/users", json={"name": "x"}),
        program.patch("/api/users/reader1", json={"role": "administrator"}),
    ]
    assert {answer.status_code for answer in answers} == {403}
    assert [(user.name, user.role) for user in users.listed(site.operator)] == [("reader1", Role.READER)]


def test_logging_in_and_out(site):
    users.add(site.operator, "Reader1", Role.READER, PASSWORD)
    client = site.stranger()
    wanted = client.get("/?show=refused").headers["location"]
    answer = log_in(client, " READER1 ", path=wanted)
    assert answer.headers["location"] == "/?show=refused"
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["set-cookie"].split("; "))
    page, secret = client.get("/"), client.cookies[SESSION_COOKIE]
    assert (page.status_code, page.headers["cache-control"]) == (200, "no-store")
    stored = b"".join(path.read_bytes() for path in site.node.settings.data_dir.glob("ledger.sqlite-wal"))
    assert b"$argon2id$" in stored
    assert PASSWORD.encode() not in stored
    assert secret.encode() not in stored

    client.post("/logout", data={"csrf": re.search(r'name="csrf" value="(\w+)"', page.text)[1]})
    assert site.stranger(cookies={SESSION_COOKIE: secret}).get("/").status_code == 303


@pytest.mark.parametrize(
    "target", ["//elsewhere.invalid", "https://elsewhere.invalid", "/%5Celsewhere.invalid", "/%09/x"]
)
def test_a_login_never_leads_to_another_site(site, target):
    users.add(site.operator, "reader1", Role.READER, PASSWORD)
    assert log_in(site.stranger(), "reader1", path=f"/login?next={target}").headers["location"] == "/"


def test_guesses_are_throttled_even_when_sent_at_once(site_on_each_database):
    site = site_on_each_database
    users.add(site.operator, "reader1", Role.READER, PASSWORD)
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda _: log_in(site.stranger(), "reader1", "a guess").status_code, range(8)))
    assert sorted(statuses) == [422] * 5 + [429] * 3
    assert log_in(site.stranger(), "reader1").status_code == 429
    assert log_in(site.stranger(client=("another desk", 1)), "reader1").status_code == 303
    site.execute(update(LoginAttemptRow).values(at=LoginAttemptRow.at - 901))
    assert log_in(site.stranger(), "reader1").status_code == 303
    assert log_in(site.stranger(), "nul\0in a name").status_code == 422


def test_a_password_typed_as_a_name_is_not_kept(site):
    log_in(site.stranger(), "secret-words", "")
    assert [(row.actor, row.action) for row in site.all(AuditRow)] == [("(unknown name)", "failed to log in")]


@pytest.mark.parametrize("lapse", [{"used_at": CredentialRow.used_at - 1801}, {"expires_at": 1}])
def test_an_idle_or_old_session_ends(site, lapse):
    browser = site.browser()
    assert browser.get("/").url.path == "/"
    site.execute(update(CredentialRow).values(lapse))
    assert browser.get("/").url.path == "/login"


@pytest.mark.parametrize("change", [{"disabled": "True"}, {"password": PASSWORD}])
def test_disabling_or_a_new_password_ends_sessions_and_tokens(site, change):
    browser, program = site.browser(), site.api()
    assert "The change is saved" in site.browser("admin", Role.ADMINISTRATOR).submit("/users/reader1", **change).text
    assert browser.get("/").url.path == "/login"
    assert program.get("/api/studies").status_code == 401


def test_an_administrator_adds_users_and_cannot_lock_themselves_out(site):
    admin = site.browser("admin", Role.ADMINISTRATOR)
    for name, password, why in [
        ("reader2", "short", "12 to 256 characters"),
        ("reader2", "reader2reader2", "too easily guessed"),
        ("two words", PASSWORD, "no spaces"),
        ("ADMIN", PASSWORD, "already a user"),
        ("reader2", PASSWORD, "The user is added"),
    ]:
        assert why in admin.submit("/users", name=name, password=password, role="reader").text
    assert log_in(site.stranger(), "reader2").status_code == 303
    assert admin.submit("/users/admin", disabled="True").status_code == 409
    assert admin.submit("/users/admin", role="reader").status_code == 409


def test_a_user_changes_their_own_password(site):
    users.add(site.operator, "reader1", Role.READER, PASSWORD)
    browser, new = site.browser(), "épiphyses fuse at last"
    assert "present password is wrong" in browser.submit("/account/password", old="no", new=new, again=new).text
    assert "differ" in browser.submit("/account/password", old=PASSWORD, new=new, again="other").text
    browser.submit("/account/password", old=PASSWORD, new=new, again=new)
    assert log_in(site.stranger(), "reader1").status_code == 422
    assert log_in(site.stranger(), "reader1", new.replace("é", "e\u0301")).status_code == 303


def test_a_token_is_shown_once_and_only_its_owner_or_an_administrator_revokes_it(site):
    browser = site.browser()
    token = re.search(r"boneage_[\w-]+", browser.submit("/account/tokens", label="RIS").text)[0]
    program = site.stranger(headers={"Authorization": f"Bearer {token}"})
    page = browser.get("/account").text
    assert token not in page
    revoke = re.search(r"/account/tokens/\d+/revoke", page)[0]
    assert site.browser("reader2").submit(revoke).status_code == 404
    assert program.get("/api/studies").status_code == 200
    browser.submit(revoke)
    assert program.get("/api/studies").status_code == 401


def test_the_demos_link_logs_in_once(site_on_each_database):
    site = site_on_each_database
    link, first = urlsplit(login_link(site.node)), site.stranger()
    assert link.netloc == f"127.0.0.1:{site.node.settings.console.port}"
    first.get(link.path)
    assert first.get("/users").status_code == 200
    assert "has been used" in site.stranger().get(link.path).text
    assert log_in(site.stranger(), "demo", "").status_code == 422


def test_an_oversized_form_is_refused(site):
    assert site.stranger().post("/login", data={"name": "x" * 100_000}).status_code == 413
