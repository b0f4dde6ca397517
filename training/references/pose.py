"""Puts every hand in one pose, by turning each digit at its base and its knuckle, and the forearm at the wrist.

Optical flow cannot do this: it takes one spread finger for its neighbour. No bone is stretched.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.inference.crops import HandFrame
from boneage.inference.references import aligned
from boneage.training.references.canvas import FRAME, HALF_SIZE, SIZE, Flow, Image, blur, doubled, halved, warp, window

# Points are complex numbers, x + yi, so that a turn is a product. These are in the frame's units.
# Little finger to thumb: the metacarpal's base, the knuckle, the tip, and the degrees by which the metacarpal may turn.
_DIGITS = (
    (-0.135 - 0.18j, -0.275 - 0.52j, -0.50 - 0.97j, 10),
    (-0.075 - 0.21j, -0.145 - 0.61j, -0.265 - 1.24j, 8),
    (0.005 - 0.21j, 0.005 - 0.66j, 0.0 - 1.34j, 6),
    (0.095 - 0.21j, 0.165 - 0.65j, 0.30 - 1.24j, 9),
    (0.21 - 0.15j, 0.38 - 0.39j, 0.63 - 0.72j, 28),
)
_CARPUS = (0.02 - 0.1j, 0.02 + 0j)
_FOREARM = (0.03 + 0.2j, 0.03 + 0.6j)
_MOST_WRIST_DEGREES = 24
_MOST_FINGER_DEGREES = 36
_ALONG = np.linspace(0.1, 0.85, 24)


@dataclass(frozen=True, eq=False)
class PosedHand:
    """One radiograph on the canvas with its thumb to the right, from 0 for air to about 1 for thick bone."""

    grey: Image
    seen: Image
    """At half size: 1 where the radiograph has pixels, and 0 where they were filled in."""
    sharpness: float
    """Its own pixels for each of the canvas's, up to 1."""
    flow: Flow
    """What posed it."""

    @classmethod
    def of(cls, pixels: NDArray[Any], frame: HandFrame) -> "PosedHand":
        grey = aligned(pixels.astype(np.float32), frame, FRAME, SIZE)
        seen = cv2.erode(aligned(np.ones(pixels.shape, np.uint8), frame, FRAME, SIZE), np.ones((11, 11))) > 0
        inside = window(grey, -0.4, -1.25, 0.4, 0.15)[window(seen, -0.4, -1.25, 0.4, 0.15)]
        air, bone = np.percentile(inside[::7], (12, 98))
        grey = (np.clip((grey - air) / max(bone - air, 1e-6), 0, 1.4) * seen).astype(np.float32)
        left, right = (np.minimum(window(grey, x, -0.5, x + 0.22, -0.15), 0.3).sum() for x in (-0.52, 0.3))
        if left > right:
            grey, seen = (np.roll(each[:, ::-1], 2 * int(FRAME.x) - SIZE[0], axis=1) for each in (grey, seen))
        flow = _to_common_pose(halved(grey))
        grey = warp(grey, 2 * doubled(flow), cv2.INTER_CUBIC) * _outline()
        covered = warp(halved(seen.astype(np.float32)), flow)
        # The forearm is drawn out to the canvas's edge, or its cut end would be matched like a bone.
        end = _end_of_forearm(grey)
        grey[end:], covered[end // 2 :] = grey[end - 4 : end].mean(axis=0), 0
        return cls(grey, covered, min(frame.reach_px / FRAME.reach_px, 1.0), flow)


@cache
def _outline() -> Image:
    """1 wherever a posed hand may lie, and 0 further out, where markers and lettering are."""
    widths = np.array([0.22, 0.15] * len(_DIGITS) + [0.44, 0.44])[:, None, None]
    return doubled(blur((_distances() < widths * FRAME.reach_px / 2).any(axis=0).astype(np.float32), 3))


def _end_of_forearm(grey: Image) -> int:
    """The row above the edge of the plate or of the collimator's field."""
    first = int(FRAME.y + 0.27 * FRAME.reach_px)
    rows = grey[first:, int(FRAME.x) - 50 : int(FRAME.x) + 70].mean(axis=1)
    gone = np.flatnonzero(np.abs(rows / max(rows[0], 1e-6) - 1) > 0.3)
    return first + int(gone[0]) - 18 if gone.size else SIZE[1] - 12


def _to_common_pose(grey: Image) -> Flow:
    soft = np.sqrt(grey + 0.01)
    ridges = blur(soft, 3) - blur(soft, 12)

    def brightness(start: Any, reach: Any) -> NDArray[Any]:
        found = _sampled(ridges, np.asarray(start)[..., None] + reach[..., None] * _ALONG)
        return np.tanh(found / 0.05).mean(axis=-1)  # Bounded, so that a bright marker counts for no more than a bone.

    moves = []
    for *joints, degrees in _DIGITS:
        base, knuckle, tip = map(_at_half_size, joints)
        first, second = _turns(degrees)[:, None], _turns(_MOST_FINGER_DEGREES)[None, :]
        knuckles = base + (knuckle - base) * first
        fit = brightness(base, knuckles - base) + 2 * brightness(knuckles, (tip - knuckle) * second)
        one, other = np.unravel_index(fit.argmax(), fit.shape)
        moves += [(base, base, first[one, 0]), (knuckle, knuckles[one, 0], second[0, other])]
    wrist = _at_half_size(_CARPUS[1])
    moves.append((wrist, wrist, _forearm_turn(grey)))
    flow = sum(
        share * (found + (_grid() - pivot) * turn - _grid())
        for share, (pivot, found, turn) in zip(_shares(), moves, strict=False)  # The carpus, last, stays.
    )
    return blur(np.dstack([np.real(flow), np.imag(flow)]).astype(np.float32), 2)


def _forearm_turn(grey: Image) -> complex:
    """The turn after which the forearm's rows are most alike, since it then runs straight down."""
    wrist, turns = _at_half_size(_CARPUS[1]), _turns(_MOST_WRIST_DEGREES)
    patch = _at_half_size(0.02 + 0.24j) - wrist + np.arange(-50, 51, 2) + 1j * np.arange(0, 20, 2)[:, None]
    rows = _sampled(blur(grey, 1.5), wrist + patch * turns[:, None, None])
    return complex(turns[rows.var(axis=1).mean(axis=1).argmin()])


def _turns(most_degrees: int) -> NDArray[np.complex128]:
    return np.exp(1j * np.radians(np.arange(-most_degrees, most_degrees + 1)))


def _sampled(image: Image, points: NDArray[Any]) -> Image:
    return image[points.imag.astype(int).clip(0, HALF_SIZE[1] - 1), points.real.astype(int).clip(0, HALF_SIZE[0] - 1)]


def _at_half_size(point: complex) -> complex:
    return (complex(FRAME.x, FRAME.y) + FRAME.reach_px * point) / 2


@cache
def _grid() -> NDArray[np.complex64]:
    return (np.arange(HALF_SIZE[0]) + 1j * np.arange(HALF_SIZE[1])[:, None]).astype(np.complex64)


@cache
def _distances() -> NDArray[np.float32]:
    """From each pixel to each metacarpal and finger in turn, and to the forearm and the carpus."""
    bones = [
        *(pair for base, knuckle, tip, _ in _DIGITS for pair in ((base, knuckle), (knuckle, tip))),
        _FOREARM,
        _CARPUS,
    ]
    distances = []
    for start, end in (map(_at_half_size, bone) for bone in bones):
        along = ((_grid() - start) / (end - start)).real.clip(0, 1)
        distances.append(np.abs(_grid() - start - along * (end - start)))
    return np.array(distances, np.float32)


@cache
def _shares() -> NDArray[np.float32]:
    """How far each pixel moves with each bone: almost wholly with the nearest."""
    nearness = 1 / (_distances() + 4) ** 6
    return nearness / nearness.sum(axis=0)
