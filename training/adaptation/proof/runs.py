"""Adapts to one half of a site in every way, and keeps the answers for the other half."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from boneage.training.adaptation.adapt import choose, possible_methods
from boneage.training.adaptation.choice import Values
from boneage.training.adaptation.hands import Hands
from boneage.training.adaptation.methods import PARENT, Adapter, Alignment, Correction, Method, one_thread
from boneage.training.adaptation.model import Model
from boneage.training.adaptation.moments import match_weighted
from boneage.training.labels.split import lot
from boneage.training.progress import track

LABEL_COUNTS = (50, 150)
DEFAULT = "the default"

_ALIGNMENTS = (Method(Alignment.STATISTICS), Method(Alignment.ARL))
_FINE_TUNING = Method(correction=Correction.FINE_TUNING)
WITH_LABELS = (
    Method(correction=Correction.OFFSET),
    Method(correction=Correction.LINES),
    _FINE_TUNING,
    Method(Alignment.STATISTICS, Correction.LINES),
    Method(Alignment.ARL, Correction.LINES),
    Method(Alignment.ARL, Correction.FINE_TUNING),
)


class Arm(NamedTuple):
    labels: str
    method: str


NO_ADAPTATION = Arm("0", "no adaptation")
UNGUARDED = Arm("0", "statistics of the whole source")
FULLY_LABELLED = Arm("all", str(_FINE_TUNING))


class Answers(NamedTuple):
    errors: Values
    covered: Values
    chosen: str


@dataclass(frozen=True)
class Runs:
    adapted_to: int
    scored: Hands
    answers: dict[Arm, list[Answers]]
    """One for each seed."""


def halves(hands: Hands) -> tuple[Hands, Hands]:
    """The same children on each side, whichever of their images a scanner gets refused."""
    first = np.array([lot(patient) < 0.5 for patient in hands.patients])
    return hands[first], hands[~first]


@one_thread()
def run(
    title: str, parent: Model, source: Hands, local: Hands, scored: Hands, seeds: int, methods: Sequence[Method]
) -> Runs:
    """`methods` are the ones to try with labels, beside the default."""
    answers = defaultdict(list)
    for seed in track(range(seeds), title, seeds):
        for arm, model, chosen in _models(parent, source, local, seed, methods):
            errors = model.errors_months(scored)
            covered = (model.months(scored) - scored.months).abs() <= model.calibration.interval_factor * model.spread(
                scored
            )
            answers[arm].append(Answers(errors.double().numpy(), covered.double().numpy(), str(chosen)))
    return Runs(len(local), scored, dict(answers))


def _models(
    parent: Model, source: Hands, local: Hands, seed: int, methods: Sequence[Method]
) -> Iterator[tuple[Arm, Model, Method]]:
    unlabelled = replace(local, months=torch.full_like(local.months, torch.nan))
    adapter = Adapter(parent, source, unlabelled, seed)
    yield NO_ADAPTATION, parent, PARENT
    for method in _ALIGNMENTS:
        yield Arm("0", str(method)), adapter.fit(method), method
        yield Arm("0", f"{method}, mean left free"), adapter.aligned_freely(method.alignment), method
    yield UNGUARDED, match_weighted(parent, source, torch.ones(len(source)), unlabelled), _ALIGNMENTS[0]
    default = choose(adapter, unlabelled.labelled, possible_methods(parent, unlabelled))
    yield Arm("0", DEFAULT), default.model, default.method
    shuffled = local[np.random.default_rng(seed).permutation(len(local))]
    for count in LABEL_COUNTS:
        labelled = shuffled[np.arange(min(count, len(local)))]
        for method in methods:
            yield Arm(str(count), str(method)), adapter.fit(method, labelled), method
        partly = replace(
            local,
            months=torch.where(torch.from_numpy(np.isin(local.patients, labelled.patients)), local.months, torch.nan),
        )
        default = choose(adapter, labelled, possible_methods(parent, partly))
        yield Arm(str(count), DEFAULT), default.model, default.method
    if methods:
        yield FULLY_LABELLED, adapter.fit(_FINE_TUNING, local), _FINE_TUNING
