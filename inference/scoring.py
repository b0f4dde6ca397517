"""How a model's result is scored against a reader's age. Evaluation, adaptation and the node all use this."""

from typing import Any, TypeVar

Months = TypeVar("Months")
"""A number, a NumPy array or a PyTorch tensor."""


def error_months(model_months: Months, reader_months: Months, *, at_or_above: Any, at_or_below: Any) -> Months:
    """The model's age less the reader's, where a result that is only a bound agrees with every age beyond it.

    "At or above 16 years" is no error against a reader's 18, and an error of +12 against her 15. "At or below" is the
    same for an infant. The two flags are truth values, or arrays of them.
    """
    error = model_months - reader_months  # type: ignore[operator]
    agrees = (at_or_above & (error < 0)) | (at_or_below & (error > 0))
    return error - error * agrees
