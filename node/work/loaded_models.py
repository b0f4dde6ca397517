"""The models that one worker has loaded, kept in step with the ledger."""

import logging
import threading
import time

from boneage.inference.assessor import Assessor
from boneage.node.errors import NodeError
from boneage.node.ledger import models
from boneage.node.models import store
from boneage.node.runtime.node import Node
from boneage.node.work import engine

log = logging.getLogger(__name__)

_RETRY_SECONDS = 30


class LoadedModels:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.live = engine.open_assessor(node)
        self.shadow: Assessor | None = None
        self._behind: str | None = None
        self._loading = threading.Lock()
        self._failed_at: dict[str, float] = {}

    def describe(self) -> str:
        if self._behind:
            return f"idle, since it cannot load model {self._behind}"
        shadow = f", shadowed by {self.shadow.model_id}" if self.shadow else ""
        return f"model {self.live.model_id} on {self.live.engine_name}{shadow}"

    def is_current(self) -> bool:
        """Call it before each batch. While the live model will not load, no job may be taken with another."""
        wanted = self._in_service().live
        if wanted and wanted != self.live.model_id:
            with self._loading:
                if (assessor := self._load(wanted)) is None:
                    self._behind = wanted
                    return False
                if assessor is not self.live:
                    self.live = assessor
                    log.info("Now working with model %s", wanted)
        self._behind = None
        return True

    def follow(self) -> None:
        """For a timer's thread, so that no image waits while a shadow loads."""
        self.is_current()
        live, wanted = self._in_service()
        if live == self.live.model_id or wanted:  # else the shadow may just have been promoted
            self.shadow = self._load(wanted) if wanted else None

    def _in_service(self) -> models.InService:
        with self._node.ledger.reading() as session:
            return models.in_service(session)

    def _load(self, model_id: str) -> Assessor | None:
        for loaded in (self.live, self.shadow):
            if loaded and loaded.model_id == model_id:
                return loaded
        if model_id in self._failed_at and time.monotonic() < self._failed_at[model_id] + _RETRY_SECONDS:
            return None
        try:
            return engine.open_assessor(self._node, store.stored(self._node.settings, model_id))
        except NodeError as error:
            log.error("Cannot load model %s: %s", model_id, error)
            self._failed_at[model_id] = time.monotonic()
            return None
