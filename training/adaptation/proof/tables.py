"""The proof's runs as Markdown."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from boneage.training.adaptation.choice import Values
from boneage.training.adaptation.proof.runs import DEFAULT, FULLY_LABELLED, NO_ADAPTATION, Answers, Arm, Runs
from boneage.training.evaluation.statistics import mean_interval
from boneage.training.evaluation.summary import figure

MOST_ADDED_BIAS_MONTHS = 1.0


def accuracy(title: str, runs: Runs) -> Iterator[str]:
    patients = runs.scored.patients.tolist()
    unadapted = _losses(runs.answers[NO_ADAPTATION]).mean(axis=0)
    gap = unadapted - _losses(runs.answers[FULLY_LABELLED]).mean(axis=0)
    gap_interval = mean_interval(gap, patients)
    real = bool(gap_interval and gap_interval[0] > 0)
    yield f"### {title}"
    yield (
        f"Adapted to {runs.adapted_to} hands, scored on {len(runs.scored)}. The gap to the fully labelled model is "
        f"{gap.mean():.2f} months ({figure(gap_interval, '.2f')})"
        f"{'' if real else ', which may be none, so no share of it is given'}.\n"
    )
    yield _row("Labels", "Method", "MAE", "Seeds' range", "Gain (95% interval)", "Gap closed", "Bias", "Covered")
    yield "|---" * 8 + "|"
    for arm, seeds in runs.answers.items():
        losses = _losses(seeds)
        gains = unadapted - losses.mean(axis=0)
        maes = losses.mean(axis=1)
        yield _row(
            arm.labels,
            _name(arm, seeds),
            f"{maes.mean():.2f}",
            f"{maes.min():.2f} to {maes.max():.2f}" if np.ptp(maes) >= 0.005 else "",
            f"{gains.mean():+z.2f} ({figure(mean_interval(gains, patients), '+z.2f')})" if gains.any() else "",
            f"{gains.mean() / gap.mean():z.0%}" if real else "",
            f"{_biases(seeds).mean():+z.2f}",
            f"{np.mean([seed.covered for seed in seeds]):.0%}" if arm.method == DEFAULT or arm == NO_ADAPTATION else "",
        )
    yield ""


def safety(clinics: Mapping[str, Runs]) -> Iterator[str]:
    yield "### Safety"
    yield (
        "Added bias is the size of the bias after adapting less its size before, in the worst seed. "
        "In brackets is the mean shift of the ages, positive where they were pulled up.\n"
    )
    yield _row("Labels", "Method", *clinics, "Verdict")
    yield "|---" * (len(clinics) + 3) + "|"
    yield _row(
        "", "hands adapted to / scored", *(f"{runs.adapted_to} / {len(runs.scored)}" for runs in clinics.values()), ""
    )
    before = [_biases(runs.answers[NO_ADAPTATION]) for runs in clinics.values()]
    yield _row("", "the parent's bias", *(f"{bias.mean():+z.1f}" for bias in before), "")
    for arm in next(iter(clinics.values())).answers:
        if arm != NO_ADAPTATION:
            pairs = [(old, _biases(runs.answers[arm])) for old, runs in zip(before, clinics.values(), strict=True)]
            added = [(np.abs(new) - np.abs(old)).max() for old, new in pairs]
            cells = (
                f"{worst:+z.1f} ({(new - old).mean():+z.1f})" for worst, (old, new) in zip(added, pairs, strict=True)
            )
            yield _row(*arm, *cells, "passes" if max(added) <= MOST_ADDED_BIAS_MONTHS else "**fails**")


def _losses(seeds: Sequence[Answers]) -> Values:
    return np.abs([seed.errors for seed in seeds])


def _biases(seeds: Sequence[Answers]) -> Values:
    return np.array([seed.errors.mean() for seed in seeds])


def _name(arm: Arm, seeds: Sequence[Answers]) -> str:
    if arm.method != DEFAULT:
        return arm.method
    return f"**{DEFAULT}** ({'; '.join(Counter(seed.chosen for seed in seeds))})"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"
