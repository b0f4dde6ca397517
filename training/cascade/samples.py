"""The cascade's training samples: hands to read, and pictures that it must refuse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike

from boneage.inference.crops import Hand, HandFrame, at_common_detail, cut_crops
from boneage.inference.manifest import Preprocessing
from boneage.inference.radiograph import Sex
from boneage.training import augmentation
from boneage.training.augmentation import Picture
from boneage.training.located import Located
from boneage.training.loop import Batch
from boneage.training.obstructions import obstruct
from boneage.training.recipe import CascadeRecipe

# For each side of the hand: its outward direction, then the distances in reaches from the carpal centre
# at which an edge leaves the hand readable, and at which it hides bones that are needed.
_EDGES = (
    ((0, -1), (1.33, 1.55), (0.55, 1.17)),
    ((0, 1), (0.20, 0.45), (-0.30, 0.07)),
    ((-1, 0), (0.52, 0.80), (0.0, 0.24)),
    ((1, 0), (0.52, 0.80), (0.0, 0.24)),
)
_REPEATS = ((12, 10), (20, 5), (36, 2))
"""Under so many months, a hand is drawn so many times an epoch."""


@dataclass(frozen=True)
class CascadeSamples:
    hands: Sequence[Located]
    not_hands: Sequence[Located]
    preprocessing: Preprocessing
    recipe: CascadeRecipe
    teacher_weight: float = 0.0

    def __len__(self) -> int:
        return len(self.hands)

    def draw(self, index: int, random: Generator) -> Batch:
        source, whole = self.hands[index], random.random() >= self.recipe.unreadable
        jitter = self.recipe.pose_jitter
        stranger = not whole and bool(self.not_hands) and random.random() < 0.45
        if stranger:
            source = self.not_hands[int(random.integers(len(self.not_hands)))]
        picture, frame = np.load(source.pixels), jittered(source.frame, 3 if stranger else jitter, random)
        if "image" not in self.preprocessing.crops:
            picture, frame = at_common_detail(picture, frame, self.preprocessing.detail_px)
        picture = augmentation.vary(
            augmentation.to_unit_range(picture), frame.reach_px, self.recipe.strong_augmentation, random
        )
        add_clutter(picture, frame, random)
        if not whole and not stranger:
            picture, frame = _spoilt(picture, frame, random)
        obstructed = whole and random.random() < self.recipe.obstructed
        if obstructed:
            hand = Hand.of(picture, frame, self.preprocessing)
            picture, frame = obstruct(hand, random)[0], hand.frame
        crops = torch.from_numpy(cut_crops(picture, frame, self.preprocessing))
        # An image with no label gets either sex, so that a refusal never depends on it.
        male = source.sex == Sex.MALE if source.sex else random.random() < 0.5
        return {
            "crops": (crops.flip(2) if random.random() < jitter / 2 else crops).half(),
            "male": torch.tensor([float(male)]),
            # Whether an obstructed hand is refused is for the regional network to say, which can name the region.
            **targets(source, self.teacher_weight, aged=whole, whole=whole, judged=not obstructed),
        }


def targets(hand: Located, teacher_weight: float, *, aged: ArrayLike, whole: ArrayLike, judged: ArrayLike) -> Batch:
    """What `cascade_loss` needs. The age is taught only where `aged`, and `whole` only where `judged`."""
    target = hand.target_months(teacher_weight)
    values = {
        "months": hand.months or 0,
        "labelled": hand.months is not None,
        "target": target or 0,
        "aged": np.logical_and(aged, target is not None),
        "whole": whole,
        "judged": judged,
    }
    return {name: torch.tensor(np.full(np.shape(whole), value, np.float32)) for name, value in values.items()}


def with_infants_repeated(hands: Sequence[Located]) -> list[Located]:
    """Infants are so few that a network would read them all as toddlers. So does a teacher, whose age is dropped."""
    repeated = []
    for hand in hands:
        times = next((times for age, times in _REPEATS if hand.months is not None and hand.months < age), 0)
        repeated += [replace(hand, teacher_months=None)] * times if times else [hand]
    return repeated


def jittered(frame: HandFrame, strength: float, random: Generator) -> HandFrame:
    x, y = frame.to_pixels(random.normal(0, 0.03 * strength, 2))
    reach_px = frame.reach_px * float(np.exp(random.normal(0, 0.045 * strength)))
    return HandFrame(x, y, reach_px, frame.turn_degrees + random.normal(0, 5 * strength))


def add_clutter(picture: Picture, frame: HandFrame, random: Generator) -> None:
    """Borders and markers that hide nothing of importance."""
    for outward, harmless, _ in _EDGES:
        if random.random() < 0.07:
            _cover(picture, frame, outward, random.uniform(*harmless), random)
    if random.random() < 0.1:
        beside = (random.choice([-0.75, 0.45]), random.choice([-1.25, 0.3]))
        augmentation.add_marker(picture, frame.to_pixels(beside), frame.reach_px * random.uniform(0.06, 0.15), random)


def _spoilt(picture: Picture, frame: HandFrame, random: Generator) -> tuple[Picture, HandFrame]:
    if random.random() < 0.2:
        return augmentation.blurred(picture, frame.reach_px * random.uniform(0.015, 0.04)), frame
    side = random.choice(4, p=[0.45, 0.35, 0.1, 0.1])
    outward, _, harmful = _EDGES[side]
    distance = random.uniform(*harmful)
    _cover(picture, frame, outward, distance, random)
    if side == 0:
        # A detector may take the stump for the whole finger.
        frame = replace(frame, reach_px=frame.reach_px * random.uniform((distance / 1.36 + 1) / 2, 1))
    return picture, frame


def _cover(picture: Picture, frame: HandFrame, outward: tuple[int, int], distance: float, random: Generator) -> None:
    direction = frame.to_pixels(outward + random.normal(0, 0.06, 2)) - (frame.x, frame.y)
    point = (outward[0] * distance, outward[1] * distance - 0.5 * abs(outward[0]))
    augmentation.cover_beyond(picture, frame.to_pixels(point), direction, augmentation.border_level(picture, random))
