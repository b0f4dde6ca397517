"""The demo's way in: a link that logs in once."""

from boneage.node.console import logins
from boneage.node.console.errors import ConsoleError
from boneage.node.ledger import accounts
from boneage.node.ledger.accounts import CredentialKind, Role, UserRow
from boneage.node.runtime.node import Node
from boneage.node.settings import ConsoleSettings

_DEMO_USER = "demo"
_LINK_SECONDS = 3600


def base_url(console: ConsoleSettings) -> str:
    host = f"[{console.host}]" if ":" in console.host else console.host
    return f"{'https' if console.tls else 'http'}://{host}:{console.port}"


def login_link(node: Node) -> str:
    """For an administrator called `demo`, who has no password."""
    with node.ledger.writing() as session:
        accounts.add_user(session, UserRow(name=_DEMO_USER, full_name="Demo Reader", role=Role.ADMINISTRATOR))
        secret = accounts.issue(session, _DEMO_USER, CredentialKind.LINK, _LINK_SECONDS)
    return f"{base_url(node.settings.console)}/login/{secret}"


def follow(node: Node, secret: str, address: str) -> str:
    """The new session's secret."""
    user = accounts.holder(node.ledger, secret, CredentialKind.LINK, use=False)
    with node.ledger.writing() as session:
        if user is None or not accounts.spend(session, secret):
            raise ConsoleError("This link has been used, or has expired.")
        return logins.open_session(session, user.name, address, "by link")
