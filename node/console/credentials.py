"""Sessions, API tokens and login links: random secrets, of which the ledger keeps only a digest."""

import hashlib
import secrets

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from boneage.node.ledger import Ledger
from boneage.node.ledger.accounts import CredentialKind, CredentialRow, UserRow
from boneage.node.ledger.clock import now

IDLE_SECONDS = 30 * 60
SESSION_SECONDS = 12 * 3600
_TOUCH_SECONDS = 60


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(session: Session, user_name: str, kind: CredentialKind, seconds: float, label: str = "") -> str:
    session.execute(delete(CredentialRow).where(CredentialRow.expires_at < now()))
    secret = f"boneage_{secrets.token_urlsafe(32)}"
    session.add(
        CredentialRow(digest=digest(secret), kind=kind, user_name=user_name, label=label, expires_at=now() + seconds)
    )
    return secret


def holder(ledger: Ledger, secret: str, kind: CredentialKind) -> UserRow | None:
    query = select(CredentialRow, now() - CredentialRow.used_at).where(
        CredentialRow.digest == digest(secret), CredentialRow.kind == kind, CredentialRow.expires_at > now()
    )
    with ledger.reading() as session:
        found = session.execute(query).first()
    if found is None:
        return None
    credential, idle_seconds = found
    if credential.user.disabled or (kind is CredentialKind.SESSION and idle_seconds > IDLE_SECONDS):
        return None
    if idle_seconds > _TOUCH_SECONDS:
        with ledger.writing(durable=False) as session:
            session.execute(update(CredentialRow).where(CredentialRow.id == credential.id).values(used_at=now()))
    return credential.user


def spend(session: Session, secret: str) -> bool:
    """True for only one of any who try at once."""
    spent = delete(CredentialRow).where(CredentialRow.digest == digest(secret)).returning(CredentialRow.id)
    return session.scalar(spent) is not None


def revoke_all(session: Session, user_name: str) -> None:
    session.execute(delete(CredentialRow).where(CredentialRow.user_name == user_name))
