"""Loads a model onto this machine's engine."""

from boneage.inference.assessor import Assessor
from boneage.inference.bundle import Bundle
from boneage.inference.engines import EngineError
from boneage.inference.memory import return_freed_memory
from boneage.node.errors import TemporaryError
from boneage.node.models import registry
from boneage.node.runtime.node import Node


def open_assessor(node: Node, bundle: Bundle | None = None) -> Assessor:
    """By default the live model."""
    if bundle is None:
        bundle = registry.live_bundle(node)
        registry.check_configured(node)
    worker = node.settings.worker
    try:
        assessor = Assessor(bundle, worker.engine, worker.threads, node.settings.engine_cache_dir)
    except EngineError as error:
        raise TemporaryError(f"Cannot run model {bundle.model_id}: {error}") from None
    return_freed_memory()
    return assessor
