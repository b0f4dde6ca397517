"""Splits that keep all of a child's images on one side."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from boneage.training.case import Case


def split_by_patient(
    cases: Sequence[Case], share: float, seed: int = 0, fewest: int = 0
) -> tuple[list[Case], list[Case]]:
    """The rest, and about `share` of the children held out.

    A child's side depends on nothing but its name and the seed, so it stays there as the folder grows.
    Only where that holds out under `fewest` images is the share raised, up to half of them.
    """
    lots = sorted(lot(case.patient, seed) for case in cases)
    if lots:
        share = max(share, lots[min(fewest, len(lots) // 2)])
    rest: list[Case] = []
    held_out: list[Case] = []
    for case in cases:
        (held_out if lot(case.patient, seed) < share else rest).append(case)
    return rest, held_out


def folds_by_patient(patients: Sequence[str], count: int, seed: int = 0) -> NDArray[np.int64]:
    """The fold of each image. Children are dealt out in turn, so that few of them still fill every fold."""
    dealt = sorted(set(patients), key=lambda patient: lot(patient, seed))
    fold = {patient: turn % count for turn, patient in enumerate(dealt)}
    return np.array([fold[patient] for patient in patients], dtype=np.int64)


def lot(patient: str, seed: int = 0) -> float:
    """From 0 to 1, evenly, and the same for this child on every machine."""
    digest = hashlib.sha256(f"{seed}:{patient}".encode(errors="surrogateescape")).digest()
    return int.from_bytes(digest[:6]) / 2**48
