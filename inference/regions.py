"""Where a hand lies in an image, and which way it points."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

REGION_NAMES = ("Hand", "Carpal", "Phalanx")
"""The detector's classes."""

Outline = tuple[tuple[float, float], ...]
"""A polygon's corners, as (x, y)."""


class Region(StrEnum):
    """A part of the hand that gets an age of its own."""

    RADIUS_ULNA = "radius_ulna"
    CARPALS = "carpals"
    FINGERS = "fingers"

    @property
    def label(self) -> str:
        """In lower case, for a sentence."""
        return self.replace("_", " and ")


class Box(NamedTuple):
    """Edges in pixels, with (0, 0) at the top left corner of the top left pixel, as in an SR's SCOORD."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def longest_side(self) -> float:
        return max(self.right - self.left, self.bottom - self.top)

    @property
    def corners(self) -> Outline:
        """Clockwise from the top left."""
        return (self.left, self.top), (self.right, self.top), (self.right, self.bottom), (self.left, self.bottom)

    def scaled(self, across: float, down: float) -> "Box":
        return Box(self.left * across, self.top * down, self.right * across, self.bottom * down)


@dataclass(frozen=True)
class Regions:
    hand: Box
    carpal: Box
    """The carpus with the distal radius and ulna."""
    phalanx: Box
    """The middle finger, from knuckle to tip."""

    @property
    def boxes(self) -> tuple[Box, Box, Box]:
        return self.hand, self.carpal, self.phalanx

    @property
    def turn_degrees(self) -> float:
        """How far clockwise from straight up the fingers point."""
        (x0, y0), (x1, y1) = self.carpal.centre, self.phalanx.centre
        return math.degrees(math.atan2(x1 - x0, y0 - y1))

    def scaled(self, across: float, down: float) -> "Regions":
        return Regions(*(box.scaled(across, down) for box in self.boxes))
