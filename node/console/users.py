"""Managing users and their API tokens, for the console and the command line alike."""

import re
import unicodedata

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from boneage.node.console import credentials, passwords
from boneage.node.console.errors import ConflictError, ConsoleError, NotFoundError, must_administer
from boneage.node.ledger.accounts import CredentialKind, CredentialRow, LoginAttemptRow, Role, UserRow
from boneage.node.ledger.clock import now
from boneage.node.ledger.database import lock
from boneage.node.runtime.actor import Actor

TOKEN_DAYS, LONGEST_TOKEN_DAYS = 365, 3650
_NAME = re.compile(r"\w[\w.@-]{0,63}")


class NewUser(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    role: Role = Role.READER
    password: str | None = Field(None, description="With none, the user can hold tokens and cannot log in.")


class UserChange(BaseModel):
    model_config = ConfigDict(extra="forbid")

    role: Role | None = None
    disabled: bool | None = None
    password: str | None = Field(None, description="A new one ends the user's sessions and tokens.")


def spelt(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().lower()


def find(session: Session, name: str) -> UserRow | None:
    return session.get(UserRow, spelt(name)) if _NAME.fullmatch(spelt(name)) else None


def listed(actor: Actor) -> list[UserRow]:
    must_administer(actor)
    with actor.node.ledger.reading() as session:
        return list(session.scalars(select(UserRow).order_by(UserRow.name)))


def add(actor: Actor, name: str, role: Role, password: str | None) -> UserRow:
    must_administer(actor)
    name = spelt(name)
    if not _NAME.fullmatch(name):
        raise ConsoleError("A user's name has up to 64 letters, digits and . _ - @, with no spaces.")
    password_hash = None if password is None else passwords.hash_new(password, name)
    with actor.node.ledger.writing() as session:
        lock(session, "users")
        if find(session, name):
            raise ConflictError(f"There is already a user called {name}.")
        session.add(user := UserRow(name=name, role=role, password_hash=password_hash))
        actor.did(session, "added user", detail=f"{name}, {role}")
    return user


def change(
    actor: Actor, name: str, role: Role | None = None, disabled: bool | None = None, password: str | None = None
) -> UserRow:
    must_administer(actor)
    if spelt(name) == actor.name and (disabled or role is Role.READER):
        raise ConflictError("You cannot lock yourself out. Ask another administrator.")
    password_hash = None if password is None else passwords.hash_new(password, spelt(name))
    with actor.node.ledger.writing() as session:
        user = _existing(session, name)
        if role is not None and role != user.role:
            user.role = role
            actor.did(session, "changed role", detail=f"{user.name}, {role}")
        if disabled is not None and disabled != user.disabled:
            user.disabled = disabled
            credentials.revoke_all(session, user.name)
            actor.did(session, "disabled user" if disabled else "enabled user", detail=user.name)
        if password_hash:
            store_password(actor, session, user.name, password_hash)
    return user


def store_password(actor: Actor, session: Session, name: str, password_hash: str) -> None:
    """Whoever knew the old password may have made a token, so sessions and tokens all end."""
    _existing(session, name).password_hash = password_hash
    credentials.revoke_all(session, name)
    session.execute(delete(LoginAttemptRow).where(LoginAttemptRow.name_digest == credentials.digest(name)))
    actor.did(session, "set password", detail=name)


def tokens(actor: Actor) -> list[CredentialRow]:
    """The user's own, or everybody's for an administrator."""
    query = select(CredentialRow).where(CredentialRow.kind == CredentialKind.TOKEN, CredentialRow.expires_at > now())
    if not actor.administrator:
        query = query.where(CredentialRow.user_name == actor.name)
    with actor.node.ledger.reading() as session:
        return list(session.scalars(query.order_by(CredentialRow.id)))


def issue_token(actor: Actor, name: str, label: str, days: int = TOKEN_DAYS) -> str:
    if not 1 <= days <= LONGEST_TOKEN_DAYS:
        raise ConsoleError(f"A token lasts from 1 to {LONGEST_TOKEN_DAYS} days.")
    if len(label) > 100 or not label.isprintable():
        raise ConsoleError("A token's label is one line of up to 100 characters.")
    with actor.node.ledger.writing() as session:
        user = _existing(session, name)
        if user.disabled:
            raise ConflictError(f"{user.name} is disabled.")
        actor.did(session, "made token", detail=f"{user.name}, {label or 'no label'}")
        return credentials.issue(session, user.name, CredentialKind.TOKEN, days * 86400, label)


def revoke_token(actor: Actor, token_id: int) -> None:
    token = next((token for token in tokens(actor) if token.id == token_id), None)
    if token is None:
        raise NotFoundError("There is no such token.")
    with actor.node.ledger.writing() as session:
        session.execute(delete(CredentialRow).where(CredentialRow.id == token.id))
        actor.did(session, "revoked token", detail=f"{token.user_name}, {token.label or 'no label'}")


def _existing(session: Session, name: str) -> UserRow:
    if (user := find(session, name)) is None:
        raise NotFoundError("There is no user of that name.")
    return user
