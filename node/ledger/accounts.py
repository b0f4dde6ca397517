"""The console's users, what they prove themselves with, and their failures to."""

from enum import StrEnum

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from boneage.node.ledger.clock import now
from boneage.node.ledger.tables import Base, by_value


class Role(StrEnum):
    READER = "reader"
    ADMINISTRATOR = "administrator"


class CredentialKind(StrEnum):
    SESSION = "session"
    TOKEN = "token"
    LINK = "link"


class UserRow(Base):
    """Never deleted, since reports and the audit trail name it."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[Role] = mapped_column(by_value(Role))
    password_hash: Mapped[str | None]
    """Argon2id. Without one, no password opens the account."""
    disabled: Mapped[bool] = mapped_column(default=False)
    created_at: Mapped[float] = mapped_column(default=now())


class CredentialRow(Base):
    __tablename__ = "credentials"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(index=True, unique=True)
    """SHA-256 of the secret, so that a copy of the ledger opens nothing."""
    kind: Mapped[CredentialKind] = mapped_column(by_value(CredentialKind))
    user_name: Mapped[str] = mapped_column(ForeignKey("users.name"))
    label: Mapped[str] = mapped_column(default="")
    created_at: Mapped[float] = mapped_column(default=now())
    used_at: Mapped[float] = mapped_column(default=now())
    expires_at: Mapped[float]

    user: Mapped[UserRow] = relationship(lazy="joined")


class LoginAttemptRow(Base):
    """A recent attempt that has not succeeded."""

    __tablename__ = "login_attempts"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[float] = mapped_column(default=now())
    name_digest: Mapped[str]
    """Not the name itself, since people type their password there by mistake."""
    address: Mapped[str]
