"""What this process has lately answered its senders, which no self-test can foresee in full."""

import time

_REMEMBERED_SECONDS = 20


class Admissions:
    def __init__(self) -> None:
        self._refused: tuple[float, str] | None = None

    def accepted(self) -> None:
        self._refused = None

    def turned_away(self, cause: str) -> None:
        """For a sender that was told to try again through no fault of its own. `cause` names no patient."""
        self._refused = time.monotonic(), cause

    def problems(self) -> list[str]:
        """A refusal is forgotten after a while, since a load balancer sends nothing to a listener that fails."""
        refused = self._refused
        if refused and time.monotonic() < refused[0] + _REMEMBERED_SECONDS:
            return [f"The latest image was turned away ({refused[1]})."]
        return []
