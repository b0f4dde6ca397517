"""Logging in and out, with a limit on guesses that holds across processes and restarts."""

from boneage.node.console import passwords, users
from boneage.node.console.errors import ConsoleError, ThrottledError
from boneage.node.ledger import Session, accounts, audit
from boneage.node.ledger.accounts import CredentialKind, UserRow
from boneage.node.runtime.actor import Actor
from boneage.node.runtime.node import Node

SESSION_SECONDS = 12 * 3600
UNKNOWN_NAME = "(unknown name)"


def log_in(node: Node, name: str, password: str, address: str) -> str:
    """The new session's secret."""
    user = _proven(node, name, password, address)
    if user is None:
        raise ConsoleError("The name or the password is wrong.")
    with node.ledger.writing() as session:
        return open_session(session, user.name, address)


def open_session(session: Session, name: str, address: str, detail: str = "") -> str:
    audit.record(session, name, "logged in", detail=detail, address=address)
    return accounts.issue(session, name, CredentialKind.SESSION, SESSION_SECONDS)


def log_out(node: Node, secret: str, address: str) -> None:
    """It does nothing for a session that is gone."""
    with node.ledger.writing() as session:
        if name := accounts.spend(session, secret):
            audit.record(session, name, "logged out", address=address)


def change_password(actor: Actor, old: str, new: str) -> str:
    """Ends every session, and returns a new one's secret."""
    password_hash = passwords.hash_new(new, actor.name)
    if _proven(actor.node, actor.name, old, actor.address) is None:
        raise ConsoleError("The present password is wrong.")
    with actor.node.ledger.writing() as session:
        users.store_password(actor, session, actor.name, password_hash)
        return open_session(session, actor.name, actor.address)


def anybody_can(node: Node) -> bool:
    with node.ledger.reading() as session:
        return node.settings.console.sso is not None or accounts.any_password(session)


def _proven(node: Node, name: str, password: str, address: str) -> UserRow | None:
    # Counted before the slow check, so that guesses sent all at once gain nothing.
    with node.ledger.writing(durable=False) as session:
        if not accounts.count_attempt(session, users.spelt(name), address):
            raise ThrottledError(f"Too many failed logins. Try again in {accounts.BLOCK_MINUTES} minutes.")
        user = users.find(session, name)
    proven = passwords.matches(password, user.password_hash if user and not user.disabled else None)
    with node.ledger.writing(durable=False) as session:
        if proven:
            accounts.forget_failures(session, users.spelt(name), address)
        else:
            audit.record(session, user.name if user else UNKNOWN_NAME, "failed to log in", address=address)
    return user if proven else None
