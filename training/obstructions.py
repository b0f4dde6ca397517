"""Simulates what hides a hand's bones: a cast, a splint, burn-out and missing fingers."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from boneage.inference.crops import REGION_WINDOWS, Hand, HandFrame, view
from boneage.training.augmentation import Picture, blurred, log_uniform

_SAMPLE_SIZE = (40, 30)


def obstruct(hand: Hand, random: Generator) -> tuple[Picture, NDArray[np.float32]]:
    """The hand's pixels with one obstruction, and the share of each region's bone that it hides."""
    picture = (hand.pixels - hand.background) / (hand.bone - hand.background)
    draw = (_cast, _splint, _burnt_out, _missing_fingers)[random.choice(4, p=[0.36, 0.22, 0.18, 0.24])]
    obstructed, mask = draw(picture, hand.frame, random)
    shares = []
    for window in REGION_WINDOWS.values():
        levels, hidden = (
            view(layer, hand.frame, window, _SAMPLE_SIZE, cv2.INTER_NEAREST, 0) for layer in (picture, mask)
        )
        # Row by row, since a fingertip's bone is darker than the palm's flesh.
        bone = levels >= np.maximum(0.7 * levels.max(axis=1, keepdims=True), 0.15)
        shares.append(hidden[bone].sum() / max(bone.sum(), 1))
    return obstructed.astype(np.float32), np.array(shares)


def _cast(picture: Picture, frame: HandFrame, random: Generator) -> tuple[Picture, Picture]:
    """Plaster or fibreglass, from the forearm up: it lowers the bones' contrast and adds its own texture."""
    top, width, flare = random.uniform(-0.75, -0.02), random.uniform(0.25, 0.5), random.uniform(0.9, 1.6)
    if random.random() < 0.2:
        width = 2.0
    slant = random.normal(0, 0.04)
    corners = [(-width, 1), (-width * flare, top + slant), (width * flare, top - slant), (width, 1)]
    mask = _polygon(picture, frame, corners, log_uniform(random, 0.003, 0.04))
    opacity = random.uniform(0.25, 0.85)
    texture = sum(_texture(picture, frame, random) for _ in range(random.integers(1, 4)))
    beneath = blurred(picture, frame.reach_px * log_uniform(random, 0.001, 0.012))
    cast = (1 - opacity) * beneath + opacity * random.uniform(0.55, 1.5) + texture
    return picture + mask * (_saturated(cast, random) - picture), mask


def _splint(picture: Picture, frame: HandFrame, random: Generator) -> tuple[Picture, Picture]:
    """A strip of metal or plaster: along a finger, along the wrist, or at any angle."""
    x, width = random.normal(0, 0.12), log_uniform(random, 0.04, 0.22)
    start, end = [
        ((x / 2, random.uniform(-0.7, 0.3)), (random.uniform(-0.45, 0.45), -1.45)),
        ((x, 1.0), (x + random.normal(0, 0.1), random.uniform(-1.4, -0.2))),
        ((-0.8, random.uniform(-1.2, 0.4)), (0.8, random.uniform(-1.2, 0.4))),
    ][random.choice(3, p=[0.35, 0.5, 0.15])]
    along = np.subtract(end, start)
    across = np.array([-along[1], along[0]]) * width / np.hypot(*along)
    corners = [start + across, end + across, end - across, start - across]
    mask = _polygon(picture, frame, corners, log_uniform(random, 0.002, 0.012))
    opacity = min(random.uniform(0.35, 1.3), 1)
    splint = (1 - opacity) * picture + opacity * random.uniform(0.9, 1.7)
    if random.random() < 0.4:
        splint += _texture(picture, frame, random)
    return picture + mask * (_saturated(splint, random) - picture), mask


def _burnt_out(picture: Picture, frame: HandFrame, random: Generator) -> tuple[Picture, Picture]:
    """The thin parts lost in black, or the thick parts in white."""
    if random.random() < 0.55:
        clipped = np.maximum(picture, random.uniform(0.25, 0.8))
    else:
        clipped = np.minimum(picture, random.uniform(0.2, 0.8))
    # Bone keeps its outline until most of it is clipped.
    return clipped, (clipped != picture) * np.float32(0.3)


def _missing_fingers(picture: Picture, frame: HandFrame, random: Generator) -> tuple[Picture, Picture]:
    """A wedge about the carpus, of one finger or several, is emptied beyond some joint."""
    middle, half = random.uniform(-0.45, 0.3), log_uniform(random, 0.09, 0.4)
    angles, near = np.linspace(middle - half, middle + half, 5), random.uniform(0.45, 0.95)
    rays = np.column_stack([np.sin(angles), -np.cos(angles)])
    mask = _polygon(picture, frame, np.vstack([rays * near, rays[::-1] * 1.7]) - (0, 0.1), 0.006)
    if random.random() < 0.5:
        side = int(frame.reach_px * 0.3) | 1
        empty = blurred(cv2.erode(picture, np.ones((side, side), np.uint8)), 3) + random.uniform(0, 0.03)
    else:
        empty = np.full_like(picture, random.uniform(-0.12, 0.06))
    return picture + mask * (empty - picture), mask


def _polygon(picture: Picture, frame: HandFrame, corners: object, softness: float) -> Picture:
    mask = np.zeros_like(picture)
    cv2.fillPoly(mask, [frame.to_pixels(corners).round().astype(np.int32)], 1)
    return blurred(mask, frame.reach_px * softness)


def _texture(picture: Picture, frame: HandFrame, random: Generator) -> Picture:
    """A weave, or mottle that may run in streaks."""
    rows, columns = picture.shape
    strength = log_uniform(random, 0.012, 0.11)
    if random.random() < 0.3:
        y, x = np.ogrid[:rows, :columns]
        turn, period = random.uniform(0, np.pi), frame.reach_px * log_uniform(random, 0.02, 0.12) / (2 * np.pi)
        cos, sin = np.cos(turn) / period, np.sin(turn) / period
        weave = np.sin(x * cos + y * sin) + random.integers(2) * np.sin(y * cos - x * sin)
        return (strength * weave).astype(np.float32)
    grain_px = frame.reach_px * log_uniform(random, 0.006, 0.06)
    shape = [max(round(side / grain_px / log_uniform(random, 1, 3)), 2) for side in (rows, columns)]
    return strength * cv2.resize(
        random.standard_normal(shape, np.float32), (columns, rows), interpolation=cv2.INTER_CUBIC
    )


def _saturated(picture: Picture, random: Generator) -> Picture:
    return np.minimum(picture, random.uniform(1.0, 1.8))
