"""From a hand radiograph to a bone age, or to the reason why there is none."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boneage.inference.assessment import Assessment
    from boneage.inference.assessor import Assessor
    from boneage.inference.radiograph import Sex
    from boneage.inference.refusal import Refusal

__all__ = ["Assessment", "Assessor", "Refusal", "Sex"]
_HOMES = {"Assessment": "assessment", "Assessor": "assessor", "Refusal": "refusal", "Sex": "radiograph"}


def __getattr__(name: str) -> Any:
    # Lazy, so that a process which only passes results around never loads OpenCV or an engine.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
