"""The regional network's training samples. There are no labels for regions, so each learns the whole hand's age."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator

from boneage.inference.crops import Hand, at_common_detail
from boneage.inference.manifest import Preprocessing
from boneage.inference.radiograph import Sex
from boneage.training import augmentation
from boneage.training.cascade.samples import add_clutter, jittered, targets
from boneage.training.located import Located
from boneage.training.loop import Batch
from boneage.training.obstructions import obstruct
from boneage.training.recipe import RegionalRecipe

# Shares of a region's bone. Between the two, the region teaches nothing about being hidden.
_CLEAR_UNDER = 0.03
_HIDDEN_OVER = np.array([0.2, 0.2, 0.12])
_WRONG_WAY_ROUND = 0.1
"""The thumb's side is sometimes misjudged."""


@dataclass(frozen=True)
class RegionalSamples:
    hands: Sequence[Located]
    preprocessing: Preprocessing
    recipe: RegionalRecipe

    def __len__(self) -> int:
        return len(self.hands)

    def draw(self, index: int, random: Generator) -> Batch:
        source = self.hands[index]
        frame = jittered(source.frame, 0.45, random)
        picture, frame = at_common_detail(np.load(source.pixels), frame, self.preprocessing.detail_px)
        picture = augmentation.to_unit_range(picture)
        picture = augmentation.vary(picture, frame.reach_px, self.recipe.strong_augmentation, random)
        add_clutter(picture, frame, random)
        hand, hidden = Hand.of(picture, frame, self.preprocessing), np.zeros(3, np.float32)
        if random.random() < self.recipe.obstructed:
            picture, hidden = obstruct(hand, random)
            hand = replace(hand, pixels=picture, background=0.0, bone=1.0)
        if random.random() < (_WRONG_WAY_ROUND if self.preprocessing.standard_pose else 0.5):
            hand = replace(hand, mirrored=not hand.mirrored)
        in_view = hidden < _HIDDEN_OVER
        judged = ~in_view | (hidden < _CLEAR_UNDER)
        return {name: torch.from_numpy(crops) for name, crops in hand.region_crops().items()} | {
            "male": torch.tensor([float(source.sex == Sex.MALE)]),
            **targets(source, self.recipe.teacher_weight, aged=in_view, whole=in_view, judged=judged),
        }
