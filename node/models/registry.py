"""Adding, shadowing, promoting and rolling back. Each is one audited transaction, which the workers then follow."""

from dataclasses import dataclass

from boneage.inference.bundle import SOURCE_FEATURES, Bundle
from boneage.node.errors import NodeError
from boneage.node.ledger import Session, models, shadows
from boneage.node.models import store
from boneage.node.models.comparison import Comparison
from boneage.node.runtime.actor import Actor
from boneage.node.runtime.node import Node

SHADOW_BACKLOG = 500


class NoEvidenceError(NodeError):
    exit_status = 1


@dataclass(frozen=True)
class Change:
    old: str
    new: str


def live_bundle(node: Node) -> Bundle:
    """The configuration chooses until the first result. Then only a promotion does, and no upgrade or restart."""
    with node.ledger.reading() as session:
        live = models.in_service(session).live
        settled = models.is_settled(session)
    if live and settled:
        return store.stored(node.settings, live)
    bundle = store.keep(node.settings, store.checked(node.settings.worker.model))
    if bundle.model_id == live:
        return bundle
    with node.ledger.writing() as session:
        models.lock_models(session)
        if not models.is_settled(session):
            _register(session, bundle)
            models.start_with(session, bundle.model_id)
    return live_bundle(node)


def check_configured(node: Node) -> None:
    """A new `worker.model` must neither change results unproven, nor be passed over in silence."""
    if folder := node.settings.worker.model:
        model_id = store.checked(folder).model_id
        with node.ledger.reading() as session:
            if models.added_at(session, model_id) is None:
                raise NodeError(
                    f"worker.model names {model_id}, but this node already reports with another model. "
                    f"Remove the setting, and begin with: boneage model add {folder}"
                )


def find(node: Node, name: str) -> str:
    """The ID of the one model whose ID begins like this."""
    with node.ledger.reading() as session:
        known = [row.id for row in models.listed(session)]
    found = [name] if name in known else [each for each in known if each.casefold().startswith(name.casefold())]
    if len(found) > 1:
        raise NodeError(f"{name!r} fits {' and '.join(found)}. Give more of the ID.")
    if not found:
        raise NodeError(f"The node has no model {name!r}. See: boneage model list, or: boneage model add FOLDER")
    return found[0]


def add(actor: Actor, bundle: Bundle) -> None:
    store.keep(actor.node.settings, bundle)
    with actor.node.ledger.writing() as session:
        models.lock_models(session)
        _register(session, bundle)
        actor.did(session, "added model", detail=bundle.model_id)


def _register(session: Session, bundle: Bundle) -> None:
    models.register(session, bundle.model_id, bundle.manifest.files[SOURCE_FEATURES])


def shadow(actor: Actor, model_id: str) -> int:
    """From now on, and on the kept images that are recent or have a reader's age. Returns how many those are."""
    node = actor.node
    scale = store.stored(node.settings, model_id).manifest.scale
    with node.ledger.writing() as session:
        models.lock_models(session)
        live = models.in_service(session).live
        if model_id == live:
            raise NodeError(f"{model_id} is the live model.")
        shadows.start(session, model_id)
        actor.did(session, "shadowed model", detail=model_id)
    with node.ledger.reading() as session:
        backlog = shadows.backlog(session, model_id, live, scale, SHADOW_BACKLOG)
    for start in range(0, len(backlog), 50):  # in short turns, since the listener waits for the same writer
        with node.ledger.writing(durable=False) as session:
            shadows.enqueue(session, model_id, backlog[start : start + 50])
    return len(backlog)


def stop_shadow(actor: Actor) -> str:
    with actor.node.ledger.writing() as session:
        models.lock_models(session)
        if (model_id := models.in_service(session).shadow) is None:
            raise NodeError("No model shadows.")
        shadows.stop(session)
        actor.did(session, "stopped shadow", detail=model_id)
    return model_id


def promote(actor: Actor, comparison: Comparison, override: str | None = None) -> None:
    """`override` is the reason for promoting against the evidence, or without any."""
    override = (override or "").strip()
    if comparison.objections and not override:
        raise NoEvidenceError(
            f'{comparison.new} was not promoted. To promote it all the same, add --override "REASON", which is audited.'
        )
    with actor.node.ledger.writing() as session:
        models.lock_models(session)
        if models.in_service(session).live != comparison.old:
            raise NodeError("The live model has just changed. Compare again.")
        shadows.stop(session)
        models.promote(session, comparison.new)
        detail = f"{comparison.old} to {comparison.new}. {comparison.verdict}"
        if comparison.objections:
            actor.did(session, "promoted model by override", detail=f"{detail} Reason: {override}")
        else:
            actor.did(session, "promoted model", detail=detail)


def previous(node: Node) -> Change:
    """What a rollback would do."""
    with node.ledger.reading() as session:
        standing = models.standing_promotions(session)
    if len(standing) < 2:
        raise NodeError("There is no promotion to roll back.")
    return Change(standing[0].model_id, standing[1].model_id)


def roll_back(actor: Actor, change: Change) -> None:
    with actor.node.ledger.writing() as session:
        models.lock_models(session)
        standing = models.standing_promotions(session)
        if [row.model_id for row in standing[:2]] != [change.old, change.new]:
            raise NodeError("The live model has just changed. See: boneage model list")
        models.roll_back(session)
        shadows.stop(session)
        actor.did(session, "rolled back model", detail=f"{change.old} to {change.new}")
