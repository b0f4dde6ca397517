"""A bone age, with everything that a report says about how it was reached."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from boneage.inference.radiograph import Sex
from boneage.inference.refusal import Outcome
from boneage.inference.regions import Regions


class Scale(StrEnum):
    """The method by which a bundle's training labels were read."""

    GREULICH_PYLE = "Greulich-Pyle"
    RUS_CHN = "RUS-CHN"
    TW3 = "TW3"


@dataclass(frozen=True)
class Assessment:
    outcome: ClassVar[Outcome] = Outcome.ASSESSED

    bone_age_months: float
    interval_months: tuple[float, float]
    """Holds a reader's age for 90% of images like those that the bundle was calibrated on."""
    sex: Sex
    regions: Regions
    model_id: str
    scale: Scale
    mature: bool = False
    """The skeleton is at or above the end of the scale."""
    below_validated_range: bool = False
    hands_seen: int = 1
    """With more than one, `regions` outline the one that was assessed."""
    distribution: tuple[float, ...] = field(default=(), repr=False)
    """The network's weight on each month of age from 0, centred on the estimate. Its spread is not calibrated."""
    features: tuple[float, ...] = field(default=(), repr=False, compare=False)
    """The backbone's view of the hand, comparable with the bundle's source features."""
