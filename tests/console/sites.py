"""A node in the test's own process, with clients for its console."""

import re

from fastapi.testclient import TestClient

from boneage.node.console import logins, users
from boneage.node.console.access import SESSION_COOKIE, csrf_token
from boneage.node.console.app import create_app
from boneage.node.ledger.accounts import Role
from boneage.node.runtime.actor import Actor
from tests.support.bench import Bench
from tests.support.images import radiograph

PASSWORD = "carpal bones ossify in order"
NOWHERE = {"ae_title": "PACS", "host": "127.0.0.1", "port": 104}  # no sender runs, so it is never called


class Site(Bench):
    def __init__(self, folder, **sections):
        super().__init__(folder, NOWHERE, **sections)
        self.app = create_app(self.node)
        self.operator = Actor(self.node, "(command line)", Role.ADMINISTRATOR)

    def study(self, image=None, **attributes):
        """The id of a new study that has its outcome."""
        study_id = self.receive(image or radiograph(**attributes))
        self.work()
        return study_id

    def stranger(self, **options):
        return TestClient(self.app, follow_redirects=False, **options)

    def api(self, name="reader1", role=Role.READER):
        token = users.issue_token(self.operator, self._user(name, role), "test")
        return self.stranger(headers={"Authorization": f"Bearer {token}"})

    def browser(self, name="reader1", role=Role.READER):
        """Logged in without the cost of a password. `submit` posts a form as a page of the console would."""
        self._user(name, role)
        with self.node.ledger.writing() as session:
            secret = logins.open_session(session, name, "")
        client = TestClient(self.app, cookies={SESSION_COOKIE: secret})
        client.submit = lambda path, files=None, **fields: client.post(
            path, data=fields | {"csrf": csrf_token(secret)}, files=files
        )
        return client

    def _user(self, name, role):
        if name not in [user.name for user in users.listed(self.operator)]:
            users.add(self.operator, name, role, None)
        return name


def log_in(client, name, password=PASSWORD, path="/login"):
    token = re.search(r'name="csrf" value="(\w+)"', client.get("/login").text)[1]
    return client.post(path, data={"name": name, "password": password, "csrf": token})


def correct(api, study_id, **changes):
    seen = api.get(f"/api/studies/{study_id}").json()["result_id"]
    return api.post(f"/api/studies/{study_id}/correct", json={"result_id": seen} | changes)
