"""The detector's training samples: plates with one hand, two, part of one, or none, at any angle and size."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator

from boneage.inference.detector import letterbox
from boneage.training import augmentation
from boneage.training.augmentation import Picture
from boneage.training.detector.outlines import Outlines, bounds
from boneage.training.loop import Batch

_MOST_BOXES = 6
# How much of its outline's box must be on the plate for a Hand, Carpal or Phalanx to count as seen.
_LEAST_SEEN = (0.45, 0.72, 0.83)


@dataclass(frozen=True, eq=False)
class Outlined:
    pixels: Path
    outlines: Outlines | None
    """None where the image shows no hand."""


@dataclass(frozen=True)
class DetectorSamples:
    hands: Sequence[Outlined]
    not_hands: Sequence[Outlined]
    side_px: int

    def __len__(self) -> int:
        return len(self.hands)

    def draw(self, index: int, random: Generator) -> Batch:
        source, kind = self.hands[index], random.random()
        if kind < 0.16 and self.not_hands:
            source = self.not_hands[int(random.integers(len(self.not_hands)))]
        short_px = round(self.side_px * random.uniform(0.6, 1))
        if kind > 0.94:
            other = self.hands[int(random.integers(len(self.hands)))]
            (left, boxes), (right, more) = (
                _plate(hand, short_px, self.side_px // 2, random) for hand in (source, other)
            )
            plate, boxes = (
                np.hstack([left, right]),
                np.vstack([boxes, more + np.array([0, 1, 0, 1, 0]) * left.shape[1]]),
            )
        else:
            rows, columns = random.permutation([self.side_px, short_px]).tolist()
            plate, boxes = _plate(source, rows, columns, random)
        if 0.16 < kind < 0.17:
            plate, boxes = (
                augmentation.blurred(random.random(plate.shape, np.float32), augmentation.log_uniform(random, 0.3, 8)),
                boxes[:0],
            )
        plate = augmentation.vary(plate, self.side_px / 2.5, 0.6, random)
        if random.random() < 0.3:
            augmentation.add_marker(
                plate, random.random(2) * plate.shape[::-1] * (0.25, 1), random.uniform(5, 18), random
            )
        view, _ = letterbox(1 - plate if random.random() < 0.25 else plate, self.side_px)
        padded = np.zeros((_MOST_BOXES, 5), np.float32)
        padded[: len(boxes)] = boxes
        return {"images": torch.from_numpy(view).half(), "boxes": torch.from_numpy(padded)}


def _plate(source: Outlined, rows: int, columns: int, random: Generator) -> tuple[Picture, np.ndarray]:
    """The source on a plate of this size, and a row of region, left, top, right and bottom for each box."""
    picture = augmentation.to_unit_range(np.load(source.pixels))
    extent = np.array(picture.shape[::-1])
    subject = (
        source.outlines[0]
        if source.outlines is not None
        else extent * random.uniform(0.05, 0.25) * np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)]) % extent
    )
    degrees = random.choice([random.uniform(0, 360), random.normal(0, 8), random.normal(90 * random.integers(4), 8)])
    turn = cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] * (random.choice([-1, 1]), 1)
    turned = subject @ turn.T
    low, size = turned.min(axis=0), np.ptp(turned, axis=0)
    cut = random.random() < 0.2
    fill = (
        random.uniform(0.85, 1.6)
        if cut
        else random.choice([random.uniform(0.6, 1.03)] * 3 + [random.uniform(0.18, 0.6)])
    )
    scale = fill * min((columns, rows) / size)
    slack = (columns, rows) - size * scale
    shift = slack * random.random(2) - low * scale
    if cut:
        shift += random.uniform(-0.3, 0.3, 2) * size * scale
    shrink = min(scale, 1.0)
    small = cv2.resize(picture, (0, 0), fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    linear = turn * scale / shrink
    matrix = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5])
    level = random.choice([float(np.median(small[:4])), augmentation.border_level(small, random)])
    plate = cv2.warpAffine(small, matrix, (columns, rows), borderValue=level)
    boxes = []
    if source.outlines is not None:
        # What the source's own edge hides was already hidden from whoever labelled it.
        placed = np.clip(source.outlines, 0, extent) @ turn.T * scale + shift
        for region, box in enumerate(bounds(placed, rows, columns).boxes):
            whole_area = np.ptp(placed[region], axis=0).prod()
            if (box.right - box.left) * (box.bottom - box.top) >= _LEAST_SEEN[region] * whole_area:
                boxes.append((region, *box))
    return plate, np.array(boxes).reshape(-1, 5)
