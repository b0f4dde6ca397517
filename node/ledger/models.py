"""Which model bundles the node has, which is live and which shadows it. Every worker follows these rows."""

from typing import NamedTuple

from sqlalchemy import ForeignKey, func, select
from sqlalchemy.orm import Mapped, Session, mapped_column

from boneage.node.ledger.clock import now
from boneage.node.ledger.database import lock
from boneage.node.ledger.tables import Base, ResultRow


class ModelRow(Base):
    __tablename__ = "models"

    id: Mapped[str] = mapped_column(primary_key=True)
    added_at: Mapped[float] = mapped_column(default=now())
    feature_space: Mapped[str]
    """Equal for bundles that share a backbone, whose features can therefore be compared."""
    shadowing: Mapped[bool] = mapped_column(default=False)


class PromotionRow(Base):
    """A stack: the latest that was not rolled back is live. The first is the model that the ledger started with."""

    __tablename__ = "promotions"

    id: Mapped[int] = mapped_column(primary_key=True)
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id"))
    at: Mapped[float] = mapped_column(default=now())
    rolled_back_at: Mapped[float | None]


class InService(NamedTuple):
    live: str | None
    """None until a worker or a command first asks for a model."""
    shadow: str | None


_STANDING = select(PromotionRow).where(PromotionRow.rolled_back_at.is_(None)).order_by(PromotionRow.id.desc())
_IN_SERVICE = select(
    _STANDING.with_only_columns(PromotionRow.model_id).limit(1).scalar_subquery(),
    select(ModelRow.id).where(ModelRow.shadowing).scalar_subquery(),
)


def in_service(session: Session) -> InService:
    return InService(*session.connection().execute(_IN_SERVICE).one())


def standing_promotions(session: Session) -> list[PromotionRow]:
    """The live model's first, then each that a rollback would return to."""
    return list(session.scalars(_STANDING))


def listed(session: Session) -> list[ModelRow]:
    return list(session.scalars(select(ModelRow).order_by(ModelRow.added_at)))


def added_at(session: Session, model_id: str) -> float | None:
    """None for a model that the node does not have."""
    return session.scalar(select(ModelRow.added_at).where(ModelRow.id == model_id))


def lock_models(session: Session) -> None:
    lock(session, "models")


def is_settled(session: Session) -> bool:
    """Whether there has been a result or a promotion, after which the configuration no longer chooses the model."""
    promotions = session.scalar(select(func.count()).select_from(PromotionRow)) or 0
    return promotions > 1 or (promotions == 1 and session.scalar(select(ResultRow.id).limit(1)) is not None)


def register(session: Session, model_id: str, feature_space: str) -> None:
    if session.get(ModelRow, model_id) is None:
        session.add(ModelRow(id=model_id, feature_space=feature_space))
        session.flush()


def start_with(session: Session, model_id: str) -> None:
    first = session.scalar(select(PromotionRow)) or PromotionRow()
    first.model_id = model_id
    session.add(first)


def promote(session: Session, model_id: str) -> None:
    session.add(PromotionRow(model_id=model_id))


def roll_back(session: Session) -> None:
    standing_promotions(session)[0].rolled_back_at = now()
