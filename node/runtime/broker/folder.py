"""kombu's filesystem transport, with a named pipe in place of polling, and no half-written message."""

import os
import select
import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads

_ENOUGH_MESSAGES = 32
"""One wake-up drains the ledger's whole queue, so more would only slow each listing of the folder."""


class Channel(filesystem.Channel):
    def _messages(self, queue: str) -> list[Path]:
        return [path for path in Path(self.data_folder_in).iterdir() if path.name.endswith(f".{queue}.msg")]

    def _put(self, queue: str, payload: Any, **_: Any) -> None:  # type: ignore[override]
        if len(self._messages(queue)) < _ENOUGH_MESSAGES:
            draft = Path(self.data_folder_out, f"{uuid.uuid4().hex}.draft")
            try:
                draft.write_text(dumps(payload))
                draft.rename(draft.with_suffix(f".{queue}.msg"))
            finally:
                draft.unlink(missing_ok=True)
        with suppress(BlockingIOError):  # the pipe is full, which wakes its readers as well
            os.write(self.connection.pipe(queue), b".")

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for path in self._messages(queue):
            with suppress(FileNotFoundError, ValueError):  # another consumer was first, or a power cut emptied it
                payload = path.read_bytes()
                path.unlink()
                return loads(payload)
        raise Empty

    def _queue_bind(self, *_: Any) -> None:
        """Every message names its queue, so no routing table is kept that a crash could leave half written."""

    def get_table(self, exchange: str) -> list[Any]:
        return []


class Transport(filesystem.Transport):
    Channel = Channel

    def __init__(self, client: Any, **options: Any) -> None:
        super().__init__(client, **options)
        self._folder = Path(client.transport_options["control_folder"])
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._pipes: dict[str, int] = {}

    def pipe(self, queue: str) -> int:
        if queue not in self._pipes:
            path = self._folder / f"{queue}.pipe"
            with suppress(FileExistsError):
                os.mkfifo(path, 0o600)
            self._pipes[queue] = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        return self._pipes[queue]

    def drain_events(self, connection: Any, timeout: float | None = None, **options: Any) -> None:
        assert self.cycle is not None
        deadline = time.monotonic() + (timeout or 2)
        pipes = [self.pipe(queue) for queue in self._callbacks]
        while True:
            with suppress(Empty):
                self.cycle.get(self._deliver, timeout=timeout)
                return
            readable, _, _ = select.select(pipes, [], [], max(deadline - time.monotonic(), 0))
            if not readable:
                raise TimeoutError
            for pipe in readable:
                with suppress(BlockingIOError):
                    os.read(pipe, 4096)

    def close_connection(self, connection: Any) -> None:
        super().close_connection(connection)
        while self._pipes:
            os.close(self._pipes.popitem()[1])
