"""Why a request is turned down. Each message is for the user, and says what to do."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from boneage.node.errors import NodeError
from boneage.node.runtime.actor import Actor


class ConsoleError(NodeError):
    status = HTTPStatus.UNPROCESSABLE_ENTITY


class NotLoggedInError(ConsoleError):
    status = HTTPStatus.UNAUTHORIZED


class ForbiddenError(ConsoleError):
    status = HTTPStatus.FORBIDDEN


class NotFoundError(ConsoleError):
    status = HTTPStatus.NOT_FOUND


class ConflictError(ConsoleError):
    status = HTTPStatus.CONFLICT


class ThrottledError(ConsoleError):
    status = HTTPStatus.TOO_MANY_REQUESTS


class StaleFormError(ForbiddenError):
    """A page of ours, from an earlier session."""


class TooLargeError(ConsoleError):
    status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE


class ConfirmationNeededError(ConsoleError):
    """Its message is a question. The page asks it, and posts the form again if the answer is yes."""


def must_administer(actor: Actor) -> None:
    if not actor.administrator:
        raise ForbiddenError("Only an administrator can do this.")


def explain(faults: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's findings as sentences that name each field, and quote no input."""
    sentences = []
    for fault in faults:
        fields = [part for part in fault["loc"] if isinstance(part, str) and part not in ("body", "query", "path")]
        why = fault["msg"].removeprefix("Value error, ").rstrip(".")
        if fault["type"] == "model_attributes_type":
            why = "send a JSON object, with `Content-Type: application/json`"
        sentences.append(f"{fields[-1]}: {why}." if fields else f"{why[:1].upper()}{why[1:]}.")
    return " ".join(sentences)
