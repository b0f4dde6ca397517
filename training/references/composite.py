"""Averages many posed hands into one sharp hand, by warping each onto the group's own mean shape."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from boneage.training.references.canvas import HALF_SIZE, Flow, Image, blur, doubled, halved, warp
from boneage.training.references.pose import PosedHand

# The scale of the edges that are matched in each round, in pixels at half size: outlines first, joints last.
_ROUNDS = (14, 10, 7, 5, 4, 3.2, 2.5)


def composite(hands: Sequence[PosedHand], keep: int) -> NDArray[np.uint8]:
    """The average of the `keep` hands that fit each other best, ready to show."""
    flows = _register([halved(hand.grey) for hand in hands], keep)
    kept = [hands[index] for index in flows]
    # The common pose was only a means of matching. The composite takes the pose that its hands mostly had.
    back = _undoing([hand.flow for hand in kept])
    return _average(kept, [back + warp(flow, back) for flow in flows.values()])


def _register(hands: list[Image], keep: int) -> dict[int, Flow]:
    """Coarse to fine onto the evolving mean, dropping the worst fits on the way."""
    flows = {index: np.zeros((*hand.shape, 2), np.float32) for index, hand in enumerate(hands)}
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for turn, sigma in enumerate(_ROUNDS, 1):
        edges = {index: _edges(warp(hands[index], flow), sigma) for index, flow in flows.items()}
        target = np.mean(list(edges.values()), axis=0).astype(np.uint8)
        ranked = sorted(edges, key=lambda index: -_likeness(edges[index], target))
        count = keep + (len(hands) - keep) * (len(_ROUNDS) - turn) // (len(_ROUNDS) - 1)
        flows = {index: flows[index] for index in ranked[:count]}
        matcher.setFinestScale(2 if sigma > 8 else 1 if sigma > 3 else 0)
        for index, flow in flows.items():
            step = blur(matcher.calc(target, edges[index], None), 0.8 * sigma)  # type: ignore[call-overload]
            flows[index] = blur(step + warp(flow, step), 0.6 * sigma)
        # With the common drift undone, the shape is the group's and no one child's.
        back = _undoing(list(flows.values()))
        flows = {index: back + warp(flow, back) for index, flow in flows.items()}
    return flows


def _undoing(flows: Sequence[Flow]) -> Flow:
    """The inverse of the flows' median."""
    usual = cv2.resize(blur(np.median([flow[::4, ::4] for flow in flows], axis=0), 1.5), HALF_SIZE)
    back = -usual
    for _ in range(5):
        back = (back - warp(usual, back)) / 2
    return np.asarray(back, np.float32)


def _average(hands: Sequence[PosedHand], flows: Sequence[Flow]) -> NDArray[np.uint8]:
    """At each place, a hand counts for less where it fits badly: a bent thumb, a marker, the edge of the plate."""
    pairs = list(zip(hands, flows, strict=True))
    greys = np.stack([warp(hand.grey, 2 * doubled(flow), cv2.INTER_CUBIC) for hand, flow in pairs])
    seen = np.stack([0.05 + warp(hand.seen, flow) for hand, flow in pairs])
    edges = np.stack([_edges(halved(grey), 3) for grey in greys]).astype(np.float32)
    weights = seen
    for _ in range(2):
        misfit = np.stack([blur(each, 7) for each in (edges - np.average(edges, 0, weights)) ** 2]) + 20
        # The better-fitting half all count in full, so that no one child's bones show through.
        weights = seen * np.minimum(np.median(misfit, axis=0) / misfit, 1) ** 4
    weights = np.stack([doubled(blur(each, 2)) for each in weights])
    sharpness = np.array([hand.sharpness for hand in hands], np.float32)
    mean = np.average(greys, 0, weights * sharpness[:, None, None])
    # Averaging softens edges, and small sources were soft to begin with.
    mean += 1.2 * (mean - blur(mean, 1.6 / float(np.average(sharpness, weights=sharpness)) ** 0.5))
    # Where most hands show air, whatever the rest show is a holder's finger or a marker.
    mean *= (
        blur(doubled(np.quantile([halved(grey) for grey in greys], 0.3, axis=0).astype(np.float32)), 1.5).clip(0, 0.04)
        / 0.04
    )
    # The wrist is far denser than the fingertips, and both must show their detail.
    mean -= 0.45 * np.maximum(blur(mean, 14) - 0.35, 0)
    return np.asarray(12 + 255 * (mean - 0.035).clip(0) ** 0.85).clip(0, 255).astype(np.uint8)


def _edges(image: Image, sigma: float) -> NDArray[np.uint8]:
    """Edges at one scale, with the joints made loud: the shafts alone would let a finger slide along itself."""
    image = np.sqrt(np.maximum(image, 0) + 0.05)
    joints = blur(np.abs(cv2.Sobel(blur(image, 0.8), cv2.CV_32F, 0, 2)), sigma / 4)
    edges = blur(image, sigma / 6) - blur(image, sigma) + 1.5 * (joints - blur(joints, 2 * sigma))
    edges /= blur(np.abs(edges), 24) + 0.015
    return np.asarray(128 + 120 * np.tanh(0.6 * edges), np.uint8)


def _likeness(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> float:
    return float(np.corrcoef(one[::2, ::2].ravel(), other[::2, ::2].ravel())[0, 1])
