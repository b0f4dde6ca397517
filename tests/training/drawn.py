"""Drawn hands, whose age shows as it does in life: the carpal bones grow, and the growth plates close."""

import cv2
import numpy as np

from boneage.inference.crops import HandFrame
from boneage.training.detector import outlines

SIDE_PX = 160
_FINGERTIPS = [(0.52, -0.5), (0.24, -0.92), (0, -1), (-0.2, -0.93), (-0.38, -0.72)]


def draw_hand(months, random):
    """The pixels, and the regions' outlines."""
    frame = HandFrame(*random.normal((80, 116), 3), random.uniform(88, 102), random.normal(0, 6))
    pixels = np.full((SIDE_PX, SIDE_PX), 20, np.uint8)
    grown = months / 216

    def at(point):
        return tuple(frame.to_pixels(point).round().astype(int).tolist())

    cv2.circle(pixels, at((0, -0.15)), round(0.3 * frame.reach_px), 90, -1)
    cv2.line(pixels, at((0, 0)), at((0, 0.5)), 90, round(0.36 * frame.reach_px))
    for tip in np.array(_FINGERTIPS):
        cv2.line(pixels, at(0.2 * tip), at(tip), 70, 9)
        for start in (0.2, 0.48, 0.75):
            cv2.line(pixels, at((start + 0.14 * (1 - grown)) * tip), at((start + 0.24) * tip), 200, 4)
    for centre in [(-0.09, -0.04), (0.09, -0.04), (-0.09, 0.13), (0.09, 0.13)]:
        cv2.circle(pixels, at(centre), round(1 + 7 * grown), 230, -1, cv2.LINE_AA)
    return pixels, outlines.from_points(*frame.to_pixels([(0, 0), (0, -1), _FINGERTIPS[0]]))
