"""A child's earlier results."""

from dataclasses import dataclass
from datetime import date

SHORTEST_SPAN_MONTHS = 6
"""Over less, the error of the two ages swamps the change between them."""


@dataclass(frozen=True)
class Earlier:
    taken_on: date
    age_months: float
    bone_age_months: float
    mature: bool
    model_id: str | None
    """None for a reader's age."""
    change_per_year: float | None
    """Years of bone age gained in each year since then."""
    entered_by: str | None = None
    """The reader who typed it in, for an age from before the node."""
