"""Finds the Hand, Carpal and Phalanx regions with the YOLO network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.inference.reading.shrinking import averaged
from boneage.inference.regions import Box, Regions

if TYPE_CHECKING:
    from boneage.inference.engines import Engine

_FAINTEST_SCORE = 0.05
_SAME_OBJECT_IOU = 0.45
_MOST_OF_A_REGION = 6
_SMALL_HAND_SHARE = 0.5


class Detection(NamedTuple):
    region: int
    """An index into `REGION_NAMES`."""
    score: float
    box: Box


@dataclass(frozen=True)
class Sighting:
    detections: tuple[Detection, ...]
    hands_seen: int
    regions: Regions | None
    """The clearest hand that shows both its carpus and its middle finger."""


def letterbox(pixels: NDArray[Any], side_px: int) -> tuple[NDArray[np.float32], tuple[float, float]]:
    """The detector's input, with the image at its top left, and the source pixels to each of its own."""
    step = 2 if max(pixels.shape) >= 4 * side_px and min(pixels.shape) > 1 else 1
    pixels = averaged(pixels, step) if step > 1 else pixels
    rows, columns = pixels.shape
    width, height = (max(round(extent * side_px / max(rows, columns)), 1) for extent in (columns, rows))
    small = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    levels = np.sort(small[::3, ::3], axis=None)
    low, high = levels[levels.size // 100], levels[-1 - levels.size // 100]
    view = np.zeros((1, side_px, side_px), np.float32)
    view[0, :height, :width] = np.clip((small - low) / (high - low or 1), 0, 1.25)
    return view, (step * columns / width, step * rows / height)


class Detector:
    def __init__(self, engine: "Engine", side_px: int, least_score: float) -> None:
        self._engine, self._side_px, self._least_score = engine, side_px, least_score

    def locate(self, images: Sequence[NDArray[Any]]) -> list[Sighting]:
        """What each image shows, in the coordinates of its array."""
        sightings = self._look(images, [Box(0, 0, *image.shape[::-1]) for image in images])
        windows = {
            index: window
            for index, (image, sighting) in enumerate(zip(images, sightings, strict=True))
            if (window := _closer_window(image, sighting))
        }
        for index, closer in zip(
            windows, self._look([images[i] for i in windows], list(windows.values())), strict=True
        ):
            hands_seen = max(sightings[index].hands_seen, closer.hands_seen)
            sightings[index] = Sighting(closer.detections, hands_seen, closer.regions)
        return sightings

    def _look(self, images: Sequence[NDArray[Any]], windows: Sequence[Box]) -> list[Sighting]:
        if not images:
            return []
        views = [
            letterbox(image[int(window.top) : int(window.bottom), int(window.left) : int(window.right)], self._side_px)
            for image, window in zip(images, windows, strict=True)
        ]
        outputs = self._engine.run({"images": np.stack([view for view, _ in views])})["boxes"]
        if not np.isfinite(outputs).all():
            raise FloatingPointError("The detector gave a value that is not a number")
        return [
            self._sight(self._decode(output, scale, window))
            for output, (_, scale), window in zip(outputs, views, windows, strict=True)
        ]

    def _decode(self, output: NDArray[np.float32], scale: tuple[float, float], window: Box) -> list[Detection]:
        centres, sizes = output[:2].T * scale + window[:2], output[2:4].T * scale
        edges = np.clip(np.hstack([centres - sizes / 2, centres + sizes / 2]), window[:2] * 2, window[2:] * 2)
        detections = []
        for region, all_scores in enumerate(output[4:]):
            likely = all_scores > min(_FAINTEST_SCORE, self._least_score)
            boxes, scores = edges[likely], all_scores[likely]
            for _ in range(_MOST_OF_A_REGION):
                if not scores.size:
                    break
                best = scores.argmax()
                same = overlap(boxes[best], boxes) > _SAME_OBJECT_IOU
                same[best] = True
                # The anchors vote, which moves less from one exposure to the next than the best one alone.
                voted = np.average(boxes[same], axis=0, weights=scores[same].astype(np.float64) ** 2)
                detections.append(Detection(region, float(scores[best]), Box(*voted.tolist())))
                boxes, scores = boxes[~same], scores[~same]
        return detections

    def _sight(self, detections: list[Detection]) -> Sighting:
        hands, *parts = (
            [found.box for found in detections if found.region == region and found.score >= self._least_score]
            for region in range(3)
        )
        for hand in hands:
            carpal, phalanx = (next((box for box in boxes if _lies_in(box, hand)), None) for boxes in parts)
            if carpal and phalanx:
                return Sighting(tuple(detections), len(hands), Regions(hand, carpal, phalanx))
        return Sighting(tuple(detections), len(hands), None)


def overlap(box: NDArray[Any], others: NDArray[Any]) -> NDArray[np.float64]:
    """Intersection over union."""
    shared = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0).prod(axis=1)
    return shared / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared + 1e-9)


def _lies_in(part: Box, hand: Box) -> bool:
    slack = 0.08 * _longest_side(hand)
    return all(near > edge - slack for near, edge in zip(part[:2], hand[:2], strict=True)) and all(
        far < edge + slack for far, edge in zip(part[2:], hand[2:], strict=True)
    )


def _longest_side(box: Box) -> float:
    return max(box.right - box.left, box.bottom - box.top)


def _closer_window(image: NDArray[Any], sighting: Sighting) -> Box | None:
    """Where to look again, if the hand was too small in the first view for its parts to be placed well."""
    glimpses = (found.box for found in sighting.detections if found.region == 0)
    hand = sighting.regions.hand if sighting.regions else next(glimpses, None)
    if hand is None or not 8 < _longest_side(hand) < _SMALL_HAND_SHARE * max(image.shape):
        return None
    (x, y), half = hand.centre, 0.7 * _longest_side(hand)
    rows, columns = image.shape
    return Box(max(int(x - half), 0), max(int(y - half), 0), min(int(x + half), columns), min(int(y + half), rows))
