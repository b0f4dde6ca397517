"""Logging in and out, with a limit on guesses that holds across processes and restarts."""

from sqlalchemy import and_, delete, func, select
from sqlalchemy.orm import Session

from boneage.node.console import credentials, passwords, users
from boneage.node.console.errors import ConsoleError, ThrottledError
from boneage.node.ledger import audit
from boneage.node.ledger.accounts import CredentialKind, LoginAttemptRow, UserRow
from boneage.node.ledger.clock import now
from boneage.node.ledger.database import lock
from boneage.node.runtime.actor import Actor
from boneage.node.runtime.node import Node

THROTTLE_MINUTES = 15
# The tight limit is on the pair, so that guesses from one machine do not lock a reader out of every other.
_PER_NAME_AND_ADDRESS, _PER_NAME, _PER_ADDRESS = 5, 20, 50


def log_in(node: Node, name: str, password: str, address: str) -> str:
    """The new session's secret."""
    user = _proven(node, name, password, address)
    if user is None:
        raise ConsoleError("The name or the password is wrong.")
    with node.ledger.writing() as session:
        return open_session(session, user.name, address)


def open_session(session: Session, name: str, address: str, detail: str = "") -> str:
    audit.record(session, name, "logged in", detail=detail, address=address)
    return credentials.issue(session, name, CredentialKind.SESSION, credentials.SESSION_SECONDS)


def log_out(actor: Actor, secret: str) -> None:
    with actor.node.ledger.writing() as session:
        credentials.spend(session, secret)
        actor.did(session, "logged out")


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
        return session.scalar(select(UserRow.name).where(UserRow.password_hash.is_not(None)).limit(1)) is not None


def _proven(node: Node, name: str, password: str, address: str) -> UserRow | None:
    name_digest = credentials.digest(users.spelt(name))
    of_name, from_here = LoginAttemptRow.name_digest == name_digest, LoginAttemptRow.address == address
    limits = ((and_(of_name, from_here), _PER_NAME_AND_ADDRESS), (of_name, _PER_NAME), (from_here, _PER_ADDRESS))
    # Counted before the slow check, so that guesses sent all at once gain nothing.
    with node.ledger.writing(durable=False) as session:
        lock(session, "logins")
        session.execute(delete(LoginAttemptRow).where(LoginAttemptRow.at < now() - THROTTLE_MINUTES * 60))
        if any(session.execute(select(func.count()).where(which)).scalar_one() >= limit for which, limit in limits):
            raise ThrottledError(f"Too many failed logins. Try again in {THROTTLE_MINUTES} minutes.")
        session.add(LoginAttemptRow(name_digest=name_digest, address=address))
        user = users.find(session, name)
    proven = passwords.matches(password, user.password_hash if user and not user.disabled else None)
    with node.ledger.writing(durable=False) as session:
        if proven:
            session.execute(delete(LoginAttemptRow).where(of_name, from_here))
        else:
            audit.record(session, user.name if user else "(unknown name)", "failed to log in", address=address)
    return user if proven else None
