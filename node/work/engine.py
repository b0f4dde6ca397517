"""Loads the model that a worker runs."""

from boneage.inference.assessor import Assessor
from boneage.inference.bundle import BundleError
from boneage.inference.engines import EngineError
from boneage.node.errors import NodeError
from boneage.node.node import Node


def open_assessor(node: Node) -> Assessor:
    worker = node.settings.worker
    try:
        return Assessor(worker.model, worker.engine, worker.threads, node.settings.engine_cache_dir)
    except (BundleError, EngineError) as error:
        raise NodeError(f"The worker cannot start: {error}") from None
