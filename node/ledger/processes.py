"""The processes that are running, by their heartbeats."""

from sqlalchemy.orm import Mapped, mapped_column

from boneage.node.ledger.clock import now
from boneage.node.ledger.tables import Base


class ProcessRow(Base):
    """A running listener, worker or sender, as of its last heartbeat."""

    __tablename__ = "processes"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    detail: Mapped[str] = mapped_column(default="")
    seen_at: Mapped[float] = mapped_column(default=now())
