"""The part of a bundle that adaptation changes: from features and sex to the reported age."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from boneage.inference.bundle import Bundle
from boneage.inference.manifest import Calibration, Limits, Line
from boneage.inference.radiograph import Sex
from boneage.training.adaptation.hands import Hands
from boneage.training.cascade.network import Cascade, Head


@dataclass(frozen=True, eq=False)
class Model:
    head: Head
    calibration: Calibration
    limits: Limits

    @classmethod
    def of(cls, bundle: Bundle) -> "Model":
        return cls(Cascade.load(bundle).head, bundle.manifest.calibration, bundle.manifest.limits)

    @property
    def has_wide_layer(self) -> bool:
        return isinstance(self.head.hidden, nn.Linear)

    def followed_by(self, lines: dict[Sex, Line]) -> "Model":
        both = {
            sex: Line(
                slope=lines[sex].slope * first.slope,
                offset_months=lines[sex].slope * first.offset_months + lines[sex].offset_months,
            )
            for sex, first in self.calibration.lines.items()
        }
        return replace(self, calibration=self.calibration.model_copy(update={"lines": both}))

    def with_interval_factor(self, factor: float) -> "Model":
        return replace(self, calibration=self.calibration.model_copy(update={"interval_factor": factor}))

    def on_line(self, months: Tensor, male: Tensor) -> Tensor:
        girls, boys = (self.calibration.lines[sex] for sex in (Sex.FEMALE, Sex.MALE))
        return _by_sex(male, girls.slope * months + girls.offset_months, boys.slope * months + boys.offset_months)

    @torch.no_grad()
    def months(self, hands: Hands) -> Tensor:
        """Before they are cut off at the ends of the scale."""
        return self.on_line(self.head(hands.features, hands.male).months, hands.male)

    @torch.no_grad()
    def spread(self, hands: Hands) -> Tensor:
        return self.head(hands.features, hands.male).spread

    def reported(self, hands: Hands) -> Tensor:
        ends = self.limits.mature_months
        return self.months(hands).clamp(min=0).minimum(_by_sex(hands.male, ends[Sex.FEMALE], ends[Sex.MALE]))


def _by_sex(male: Tensor, girls: Tensor | float, boys: Tensor | float) -> Tensor:
    return torch.where(male[:, 0] > 0.5, boys, girls)
