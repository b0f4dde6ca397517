"""What a model bundle says about itself."""

import hashlib
from operator import not_
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from boneage.inference.assessment import Scale
from boneage.inference.radiograph import Sex

FORMAT_VERSION = 2
"""Fields that format 1 lacks are left out while at their defaults, so that its bundles keep their IDs."""

Crop = Literal["image", "hand", "carpal", "phalanx"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Preprocessing(Section):
    crops: tuple[Crop, ...] = Field(default=("hand",), min_length=1)
    """One channel of the cascade's input each."""
    height_px: int = Field(default=416, ge=32)
    width_px: int = Field(default=320, ge=32)
    detail_px: int = Field(default=200, gt=0)
    """A sharper hand is shrunk to this many pixels from carpus to middle finger, since blur reads as age."""
    mirror_average: bool = False
    """Also read the mirror image, at twice the cost."""
    thumb_right: bool = Field(default=False, exclude_if=not_)
    """Flip a hand whose thumb is on the left, so that a left and a right hand reach the networks alike."""


class Architecture(Section):
    backbone: str = "mobilenetv2_100.ra_in1k"
    kernels_5x5: bool = True
    cbam: bool = True
    sex: bool = True
    hidden_units: int = Field(default=256, ge=0)
    oldest_months: int = Field(default=240, gt=0)
    """The softmax has a bin for each month from 0 to this."""


class Line(Section):
    slope: FiniteFloat = 1.0
    offset_months: FiniteFloat = 0.0


class Calibration(Section):
    lines: dict[Sex, Line] = {Sex.FEMALE: Line(), Sex.MALE: Line()}
    """Applied to the network's months."""
    interval_factor: FiniteFloat = Field(gt=0)
    """The 90% interval reaches this many of the network's `spread` to each side."""


class Limits(Section):
    region_score: float = 0.3
    whole_score: float = 0.5
    coarsest_px: int = 55
    """The fewest source pixels from carpus to middle finger that still show the epiphyses."""
    youngest_months: float = 24
    """Below this there were too few hands to validate the model."""
    mature_months: dict[Sex, float] = {Sex.FEMALE: 192, Sex.MALE: 210}
    """The end of the scale: from here on, adults' hands and the oldest children's read alike."""


class Provenance(Section):
    data: str = "Not stated"
    terms: str = "Not stated"

    def after(self, earlier: "Provenance") -> "Provenance":
        return Provenance(
            data=f"{self.data} (building on a model trained on: {earlier.data})",
            terms=f"{self.terms} (and that model's terms: {earlier.terms})",
        )


class Manifest(Section):
    format_version: int = FORMAT_VERSION
    name: str = Field(pattern=r"^[A-Za-z0-9][\w.-]{0,39}$")
    files: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], str] = {}
    """SHA-256 by file name."""
    scale: Scale
    detector_px: int
    preprocessing: Preprocessing
    architecture: Architecture
    calibration: Calibration
    limits: Limits
    provenance: Provenance
    parent: str | None = None
    metrics: dict[str, Any] = {}
    adaptation: dict[str, Any] | None = None
    """How an adapted bundle was made, and how it compared with its parent on held-out local labels."""

    @property
    def model_id(self) -> str:
        """Changes with whatever can change a result, and with nothing else."""
        decisive = self.model_dump_json(exclude={"name", "provenance", "parent", "metrics", "adaptation"})
        return f"{self.name}-{hashlib.sha256(decisive.encode()).hexdigest()[:12]}"
