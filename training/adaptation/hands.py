"""Hands as the head sees them: the backbone's features, and sex."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from boneage.inference.assessor import Assessor
from boneage.inference.bundle import Bundle
from boneage.inference.radiograph import Sex
from boneage.inference.refusal import Refusal
from boneage.training.case import Case
from boneage.training.errors import TrainingError
from boneage.training.evaluation.outcomes import assess_cases
from boneage.training.located import Located


@dataclass(frozen=True, eq=False)
class Hands:
    features: Tensor
    male: Tensor
    """[n, 1]"""
    months: Tensor
    """NaN where no reader gave an age."""
    patients: NDArray[np.str_]

    @classmethod
    def of(cls, cases: Sequence[Case | Located], features: list[Tensor]) -> "Hands":
        return cls(
            torch.stack(features),
            torch.tensor([[float(case.sex == Sex.MALE)] for case in cases]),
            torch.tensor([torch.nan if case.months is None else float(case.months) for case in cases]),
            np.array([case.patient for case in cases]),
        )

    @classmethod
    def of_source(cls, bundle: Bundle) -> "Hands":
        features, months, male = map(torch.from_numpy, bundle.source_features())
        return cls(features, male.reshape(-1, 1), months.reshape(-1), np.arange(len(features)).astype(str))

    @classmethod
    def assessed(cls, assessor: Assessor, cases: Sequence[Case]) -> "Hands":
        """The cases that get an age. The node would never show the others to the head."""
        kept, features, first_refusal = [], [], ""
        for case, result in assess_cases(assessor, cases):
            if isinstance(result, Refusal):
                first_refusal = first_refusal or f"{case.path}: {result.message}"
            else:
                kept.append(case)
                features.append(torch.tensor(result.features))
        if not kept:
            raise TrainingError(f"The model refuses every image, so there is nothing to adapt to. {first_refusal}")
        return cls.of(kept, features)

    def __len__(self) -> int:
        return len(self.patients)

    def __getitem__(self, chosen: Any) -> "Hands":
        rows = np.arange(len(self))[chosen if isinstance(chosen, slice) else np.asarray(chosen)]
        return Hands(self.features[rows], self.male[rows], self.months[rows], self.patients[rows])

    @property
    def labelled(self) -> "Hands":
        return self[~self.months.isnan()]

    @property
    def children(self) -> int:
        return len(set(self.patients))
