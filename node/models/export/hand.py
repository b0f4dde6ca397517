"""Cuts the hand out of a radiograph. Films carry burned-in names, so nothing beside the hand stays legible."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.inference.crops import Hand, HandFrame
from boneage.inference.manifest import Preprocessing
from boneage.inference.radiograph import Pixels, Radiograph
from boneage.inference.regions import Regions

# Lengths are in reaches, from the centre of the carpus to that of the middle finger. A finger is about 0.16 wide.
_WORKING_REACH_PX = 100
_MARGIN = 0.08
_THICKEST_STROKE = 0.05
_HALO = 0.04
_BLUR = 0.06
_HALF_OUTLINE = [(0.36, 0.6), (0.4, 0.1), (1.0, -0.35), (0.95, -1.0), (0.5, -1.5)]
_OUTLINE = [*_HALF_OUTLINE, *((-x, y) for x, y in reversed(_HALF_OUTLINE))]
"""Holds any hand with its thumb on either side, and leaves out the corners, where labels lie."""
_PALM = [(-0.36, 0.6), (-0.55, -0.4), (-0.4, -0.85), (0.4, -0.85), (0.55, -0.4), (0.36, 0.6)]
_FINGERS = [(-0.25, -0.95), (-0.25, -1.25), (0.25, -1.25), (0.25, -0.95)]
_WRIST = [(-0.2, -0.2), (0.2, -0.2), (0.2, 0.45), (-0.2, 0.45)]


def cut_out(radiograph: Radiograph, regions: Regions) -> Pixels:
    """The hand's own pixels, bone bright, on a smooth background of the same grey as the one that it lay on."""
    rows, columns = radiograph.pixels.shape
    regions = regions.scaled(columns / radiograph.columns, rows / radiograph.rows)
    frame, edges = HandFrame.of(regions), np.array(regions.boxes)
    margin = _MARGIN * frame.reach_px
    left, top = np.maximum(edges[:, :2].min(axis=0) - margin, 0).astype(int)
    right, bottom = (edges[:, 2:].max(axis=0) + margin + 1).astype(int)
    crop = bone_bright(radiograph.pixels, frame)[top:bottom, left:right]

    hand, unlettered = outline(crop, replace(frame, x=frame.x - left, y=frame.y - top))
    size = crop.shape[::-1]
    share = cv2.resize(cv2.blur(hand.astype(np.float32), (3, 3)), size)
    ground = cv2.resize(_background(unlettered, hand), size)
    pixels: NDArray[Any] = np.rint(share * crop + (1 - share) * ground).astype(crop.dtype)
    return pixels


def bone_bright(pixels: Pixels, frame: HandFrame) -> Pixels:
    """A negative is assessed like its positive, so it can come here too."""
    hand = Hand.of(pixels, frame, Preprocessing())
    bright: NDArray[Any] = pixels if hand.bone > hand.background else pixels.max() - pixels
    return bright


def outline(pixels: Pixels, frame: HandFrame) -> tuple[NDArray[np.bool_], NDArray[Any]]:
    """Where the hand is, and the picture without its lettering. Both are shrunk. Bone must be bright."""
    zoom = _WORKING_REACH_PX / frame.reach_px
    small = cv2.resize(pixels.astype(np.float32), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    frame = HandFrame(frame.x * zoom, frame.y * zoom, _WORKING_REACH_PX, frame.turn_degrees)
    unlettered = cv2.morphologyEx(small, cv2.MORPH_OPEN, _disc(_THICKEST_STROKE))
    # Fine print would fade in shrinking.
    whitest = cv2.dilate(pixels, np.ones((int(1 / zoom) + 1,) * 2, np.uint8))
    whitest = cv2.resize(whitest, small.shape[::-1], interpolation=cv2.INTER_NEAREST).astype(np.float32)
    return _silhouette(whitest, unlettered, frame), unlettered


def _silhouette(grey: NDArray[Any], unlettered: NDArray[Any], frame: HandFrame) -> NDArray[np.bool_]:
    """All that is denser than the air around it and hangs together with the middle of the hand."""
    within = _filled(unlettered.shape, frame, _OUTLINE)
    axis = _filled(unlettered.shape, frame, [(-0.05, 0), (-0.02, -1), (0.02, -1), (0.05, 0)])
    # The air's grey is taken from place to place, since the heel effect can outweigh a fingertip.
    air = cv2.morphologyEx(unlettered, cv2.MORPH_OPEN, _square(0.3))
    fingers = _filled(air.shape, frame, _FINGERS)
    between_fingers = max(np.median(air[fingers]), np.percentile(unlettered[fingers], 5))
    contrast = np.median(unlettered[axis]) - between_fingers
    # The palm is too wide for that, and dense enough to need no such care.
    palm = _filled(air.shape, frame, _PALM) & (unlettered > between_fingers + 0.25 * contrast)
    # Beside a collimator's dark edge, plain air would pass for dense.
    dense = palm | (unlettered > np.maximum(air, between_fingers) + 0.1 * contrast)
    _, parts = cv2.connectedComponents(((dense & within) | axis).astype(np.uint8))
    hand = np.isin(parts, np.unique(parts[axis])).astype(np.uint8)
    # No bone is both as thin and as white as a letter, except at the wrist's growth plates, which must stay.
    strokes = (grey - unlettered > contrast) & (grey > np.percentile(grey[axis], 99) + 0.5 * contrast)
    strokes &= ~(palm & _filled(air.shape, frame, _WRIST))
    strokes &= cv2.boxFilter(strokes.astype(np.uint8), -1, (5, 5), normalize=False) > 4  # not a speck of dust
    return cv2.dilate(hand, _disc(2 * _HALO)) > cv2.dilate(strokes.astype(np.uint8), _disc(2 * _HALO))


def _background(unlettered: NDArray[Any], hand: NDArray[np.bool_]) -> NDArray[Any]:
    """Blurred from what lies outside the hand alone, so that the hand gets no glow."""
    outside = (~hand).astype(np.float32) + 1e-4
    plain = cv2.morphologyEx(unlettered, cv2.MORPH_OPEN, _square(0.2))
    # Opening spreads dark lettering, which would leave the hand in a halo of brighter air.
    rim = hand & (cv2.erode(hand.astype(np.uint8), _disc(2 * _HALO)) == 0)
    plain = np.maximum(plain, np.median(unlettered[rim]) if rim.any() else 0)
    sigma_px = _BLUR * _WORKING_REACH_PX
    return cv2.GaussianBlur(plain * outside, (0, 0), sigma_px) / cv2.GaussianBlur(outside, (0, 0), sigma_px)


def _filled(shape: tuple[int, ...], frame: HandFrame, corners: Any) -> NDArray[np.bool_]:
    return cv2.fillPoly(np.zeros(shape, np.uint8), [frame.to_pixels(corners).round().astype(np.int32)], 1) > 0


def _square(side: float) -> NDArray[Any]:
    return np.ones((round(side * _WORKING_REACH_PX) | 1,) * 2, np.uint8)


def _disc(diameter: float) -> NDArray[Any]:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, _square(diameter).shape)
