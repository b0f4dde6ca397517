"""Make the demo's hand: many radiographs of one sex and age, warped onto their own mean and averaged.

    python -m boneage.training.composite IMAGES LABELS.csv node/demo-hand.png

LABELS.csv has RSNA's columns (`id,boneage,male`) and a `split` column; only `train` rows are used.
"""

import csv
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import typer
from numpy.typing import NDArray

Image = NDArray[np.float32]
WIDTH, HEIGHT = 800, 1000
GRID = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).astype(np.float32)


def blur(image: Image, sigma: float) -> Image:
    shrink = max(1, int(sigma / 2))  # A wide blur is as good, and far quicker, on a smaller copy.
    small = cv2.resize(image, (image.shape[1] // shrink, image.shape[0] // shrink), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / shrink), image.shape[1::-1]), np.float32)


def warp(image: Image, flow: Image) -> Image:
    across, down = cv2.split(GRID + flow)
    return np.asarray(cv2.remap(image, across, down, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE), np.float32)


def framed(path: Path) -> Image:
    """The hand alone, in a common place, size and grey scale. Markers and lettering lie outside its outline."""
    grey = np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), np.float32)
    smooth = blur(grey, 2)
    level, _ = cv2.threshold(smooth.astype(np.uint8), 0, 1, cv2.THRESH_OTSU)
    air = float(np.median(smooth[smooth <= level]))
    tissue = cv2.morphologyEx((smooth > air + 0.5 * (level - air)).astype(np.uint8), cv2.MORPH_OPEN, np.ones((9, 9)))
    _, parts, sizes, _ = cv2.connectedComponentsWithStats(tissue)
    hand = parts == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()
    outline = blur(cv2.dilate(hand.astype(np.uint8), np.ones((15, 15))).astype(np.float32), 3)
    grey = (grey - air).clip(0) / (np.percentile(grey[hand], 97) - air) * outline
    rows, columns = np.nonzero(hand)
    scale = np.sqrt(0.30 * WIDTH * HEIGHT / hand.sum())
    place = np.array([[scale, 0, WIDTH / 2 - scale * columns.mean()], [0, scale, 60 - scale * rows.min()]])
    # The forearm is drawn out to the frame, or its cut end would be matched like a bone.
    grey = np.pad(grey[: rows.max() - 20], ((0, HEIGHT), (0, 0)), mode="edge")
    return np.asarray(cv2.warpAffine(grey, place, (WIDTH, HEIGHT), flags=cv2.INTER_CUBIC), np.float32)


def detail(image: Image, sigma: float) -> NDArray[np.uint8]:
    """Edges at one scale, with the joints made loud: the shafts alone would let a finger slide along itself."""
    fine = blur(image, sigma / 8)
    joints = blur(np.abs(cv2.Sobel(blur(image, 1.5), cv2.CV_32F, 0, 2)), sigma / 4)
    edges = 6 * (fine - blur(image, sigma)) + 30 * (joints - blur(joints, 2 * sigma))
    return np.asarray(128 + 120 * np.tanh(edges), np.uint8)


def likeness(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> float:
    return float(np.corrcoef(one[::2, ::2].ravel(), other[::2, ::2].ravel())[0, 1])


def posed(hand: Image, mean: Image) -> Image:
    """The affine flow that best lays one outline on the other."""
    target, source = (blur(np.sqrt(image.clip(0)), 6)[::4, ::4].copy() for image in (mean, hand))
    pose = np.eye(2, 3, dtype=np.float32)
    with suppress(cv2.error):  # A hand that fits nowhere stays where it is, and is dropped as unlike the rest.
        cv2.findTransformECC(target, source, pose, cv2.MOTION_AFFINE)
    return np.asarray(GRID @ pose[:, :2].T + 4 * pose[:, 2] - GRID, np.float32)


def register(hands: list[Image], keep: int) -> dict[int, Image]:
    """Coarse to fine onto the evolving mean, dropping the worst fits until `keep` remain."""
    median = np.median(hands, axis=0)
    flows = {index: posed(hand, median) for index, hand in enumerate(hands)}
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for sigma in (32, 28, 24, 20, 20, 16, 16, 14, 12, 10, 8, 6, 6):
        moved = {index: detail(warp(hands[index], flow), sigma) for index, flow in flows.items()}
        target = np.mean(list(moved.values()), axis=0).astype(np.uint8)
        matcher.setFinestScale(2 if sigma > 12 else 1)
        ranked = sorted(moved, key=lambda index: -likeness(moved[index], target))
        flows = {index: flows[index] for index in ranked[: max(keep, int(0.94 * len(ranked)))]}
        if sigma > 14:  # The early mean has no joints to hold on to, so its most typical member stands in.
            target = moved[ranked[0]]
        for index, flow in flows.items():
            step = blur(matcher.calc(target, moved[index], None), 0.7 * sigma)  # type: ignore[call-overload]
            flows[index] = blur(step + warp(flow, step), 0.6 * sigma)
        # With the common drift removed, the shape is the group's and no single child's.
        drift = np.mean(list(flows.values()), axis=0)
        flows = {index: flow - drift for index, flow in flows.items()}
    return {index: warp(hands[index], flow) for index, flow in flows.items()}


def main(images: Path, labels: Path, out: Path, male: bool = False, months: int = 120, count: int = 28) -> None:
    with labels.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train" and row["male"] == str(male)]
    rows = [row for row in rows if abs(float(row["boneage"]) - months) <= 6]
    moved = register([framed(images / f"{row['id']}.png") for row in rows], count)
    stack = np.sort(list(moved.values()), axis=0)
    mean = stack[3:-3].mean(axis=0)  # Trimmed, so that a plate's edge in a few sources leaves no ghost.
    mean += 1.2 * (mean - blur(mean, 2.5))  # Averaging softens edges.
    mean = cv2.resize(mean[:950, 40:], (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    picture = (18 + 215 * mean.clip(0) ** 0.9).clip(0, 255).astype(np.uint8)
    for line, text in enumerate((f"COMPOSITE OF {len(moved)}", "NOT A PATIENT")):
        cv2.putText(picture, text, (570, 870 + 24 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.55, 170, 1, cv2.LINE_AA)
    cv2.imwrite(str(out), picture, [cv2.IMWRITE_PNG_COMPRESSION, 9])
    age = np.mean([float(rows[index]["boneage"]) for index in moved])
    typer.echo(f"{out}: {len(moved)} radiographs, mean labelled age {age:.1f} months")


if __name__ == "__main__":
    typer.run(main)
