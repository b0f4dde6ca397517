"""Why an image gets no age."""

from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    ASSESSED = "assessed"
    REFUSED = "refused"
    IGNORED = "ignored"


class Reason(StrEnum):
    NO_HAND = "no_hand"
    INCOMPLETE_HAND = "incomplete_hand"
    TOO_COARSE = "too_coarse"
    OBSCURED = "obscured"
    UNCERTAIN = "uncertain"
    CONFLICTING_HANDS = "conflicting_hands"
    UNKNOWN_SEX = "unknown_sex"
    CONTRADICTED_SEX = "contradicted_sex"
    DAMAGED = "damaged"
    UNREADABLE = "unreadable"
    FAILED = "failed"
    TOO_LARGE = "too_large"
    UNSUPPORTED = "unsupported"
    WRONG_VIEW = "wrong_view"
    NOT_A_RADIOGRAPH = "not_a_radiograph"
    OTHER_BODY_PART = "other_body_part"
    FOR_PROCESSING = "for_processing"
    ANNOTATED = "annotated"
    OWN_OBJECT = "own_object"
    ADULT = "adult"
    INJURY = "injury"
    NOT_REQUESTED = "not_requested"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class Refusal:
    outcome: Outcome
    """`REFUSED` where a hand study awaits an answer, `IGNORED` where the image is not for us."""
    reason: Reason
    message: str
    """The cause and its remedy, for the report. It never quotes a patient's data."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "outcome", Outcome(self.outcome))
        object.__setattr__(self, "reason", Reason(self.reason))
