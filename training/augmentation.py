"""Augmentation: a radiograph as another scanner, a film or a printed atlas would have shown it."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Picture = NDArray[Any]
"""32-bit grey levels of about 0 to 1."""

_GRAIN = np.random.default_rng(0).standard_normal(1 << 22, np.float32)


def to_unit_range(pixels: NDArray[Any]) -> Picture:
    return cv2.normalize(pixels, None, 0, 1, cv2.NORM_MINMAX, cv2.CV_32F)


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def blurred(picture: Picture, sigma_px: float) -> Picture:
    return cv2.GaussianBlur(picture, (0, 0), sigma_px)


def vary(picture: Picture, reach_px: float, strong_augmentation: float, random: Generator) -> Picture:
    """Always another tone curve and sharpness, since blur reads as age; at times the stronger changes too."""
    pixel = max(reach_px / 180, 0.5)
    picture = cv2.pow(np.abs(picture), log_uniform(random, 0.65, 1.55))
    if random.random() < 0.4:
        picture = _sharpened(picture, pixel * random.uniform(0.6, 1.1), random.uniform(-1, 1.2))
    if random.random() < strong_augmentation:
        for chance, augment in _STRONG:
            if random.random() < chance:
                picture = augment(picture, pixel, random)
    return picture


def cover_beyond(picture: Picture, point: Any, outward: Any, level: float) -> None:
    """Hide what lies beyond a line through `point`, as a collimator blade or the plate's edge does."""
    far = np.asarray(outward) / np.hypot(*outward) * 2 * sum(picture.shape)
    along = np.array([-far[1], far[0]])
    corners = np.array([point - along, point + along, point + along + far, point - along + far])
    cv2.fillConvexPoly(picture, corners.round().astype(np.int32), level)


def border_level(picture: Picture, random: Generator) -> float:
    return float(random.choice([0.0, 0.0, picture[0, 0], 1.0, random.random()]))


def add_marker(picture: Picture, point: Any, height_px: float, random: Generator) -> None:
    text = "".join(random.choice(list("LRLRABDEHKPS0123"), random.integers(1, 4)))
    origin = (int(point[0]), int(point[1]))
    level = float(random.choice([1.0, 1.0, 0.0]))
    cv2.putText(picture_bytes := np.zeros(picture.shape, np.uint8), text, origin, 0, height_px / 22, 255, 2)
    picture[picture_bytes > 127] = level


def _sharpened(picture: Picture, sigma_px: float, amount: float) -> Picture:
    return cv2.addWeighted(picture, 1 + amount, blurred(picture, sigma_px), -amount, 0)


def _to_bytes(picture: Picture) -> Picture:
    return cv2.convertScaleAbs(np.maximum(picture, 0), alpha=255)


def _edge_enhanced(picture: Picture, pixel: float, random: Generator) -> Picture:
    return _sharpened(picture, pixel * log_uniform(random, 1, 5), log_uniform(random, 0.4, 5))


def _equalised(picture: Picture, pixel: float, random: Generator) -> Picture:
    tiles = int(random.integers(2, 9))
    return to_unit_range(cv2.createCLAHE(random.uniform(1, 4), (tiles, tiles)).apply(_to_bytes(picture)))


def _film(picture: Picture, pixel: float, random: Generator) -> Picture:
    """An S-shaped response, under uneven light."""
    steepness, middle = random.uniform(1.5, 4), float(picture.mean()) + random.uniform(0, 0.25)
    light = cv2.resize(random.uniform(-0.08, 0.08, (3, 3)).astype(np.float32), picture.shape[::-1])
    return np.tanh((picture - middle) * steepness) / 2 + 0.5 + light


def _coarse(picture: Picture, pixel: float, random: Generator) -> Picture:
    shrink = min(random.uniform(0.42, 0.8) / pixel, 1.0)
    size = [max(round(side * shrink), 1) for side in picture.shape[::-1]]
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, picture.shape[::-1], interpolation=cv2.INTER_CUBIC)


def _grainy(picture: Picture, pixel: float, random: Generator) -> Picture:
    grain = np.resize(_GRAIN[random.integers(1 << 20) :][: picture.size], picture.shape)
    return picture + grain * (float(picture.std()) * log_uniform(random, 0.02, 0.15))


def _printed(picture: Picture, pixel: float, random: Generator) -> Picture:
    rows, columns = (np.sin(np.arange(side, dtype=np.float32) * random.uniform(1.5, 3)) for side in picture.shape)
    return blurred(picture, 0.7 * pixel) + np.outer(rows, columns) * (float(picture.std()) * random.uniform(0.05, 0.3))


def _compressed(picture: Picture, pixel: float, random: Generator) -> Picture:
    _, stream = cv2.imencode(".jpg", _to_bytes(picture), [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(45, 95))])
    return np.asarray(cv2.imdecode(stream, cv2.IMREAD_GRAYSCALE), np.float32) / 255


_STRONG = (
    (0.2, _equalised),
    (0.3, _film),
    (0.35, _edge_enhanced),
    (0.15, _coarse),
    (0.07, _printed),
    (0.35, _grainy),
    (0.15, _compressed),
)
