"""An evaluation's figures, overall and by group, as they are written to JSON."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from boneage.training.case import Case
from boneage.training.evaluation.outcomes import Outcomes, Scored
from boneage.training.evaluation.statistics import icc, mean_interval, pearson_r

Figures = dict[str, Any]

_BAND_YEARS = 3
_FEWEST_FOR_SPREAD = 5
"""From fewer hands, a bootstrap interval or a correlation looks far surer than it is."""


def summarise(outcomes: Outcomes) -> Figures:
    bands = defaultdict(list)
    for each in outcomes.scored:
        bands[int(each.assessment.bone_age_months // (12 * _BAND_YEARS)) * _BAND_YEARS].append(each)
    has_sites = any(case.site for case, _ in outcomes.refused) or any(each.case.site for each in outcomes.scored)
    return {
        **_figures(outcomes),
        "refusals": dict(Counter(refusal.reason.value for _, refusal in outcomes.refused).most_common()),
        "by_sex": _by(outcomes, lambda case: case.sex.value),
        "by_site": _by(outcomes, lambda case: case.site or "not given") if has_sites else {},
        "by_year_of_age": _by(outcomes, lambda case: int((case.months or 0) // 12)),
        # Grouped by label, even an unbiased model looks too old at the bottom and too young at the top.
        "by_predicted_age": {
            f"{start} to {start + _BAND_YEARS}": {"assessed": len(bands[start]), **_errors(bands[start])}
            for start in sorted(bands)
        },
    }


def figure(value: float | Sequence[float] | None, form: str) -> str:
    """A number or an interval as text, or a dash where there is none."""
    if value is None:
        return "–"
    return " to ".join(format(end, form) for end in value) if isinstance(value, Sequence) else format(value, form)


def _by(outcomes: Outcomes, group_of: Callable[[Case], Any]) -> dict[str, Figures]:
    groups: dict[Any, Outcomes] = defaultdict(lambda: Outcomes([], []))
    for each in outcomes.scored:
        groups[group_of(each.case)].scored.append(each)
    for case, refusal in outcomes.refused:
        groups[group_of(case)].refused.append((case, refusal))
    return {str(group): _figures(groups[group]) for group in sorted(groups)}


def _figures(outcomes: Outcomes) -> Figures:
    assessed, refused = len(outcomes.scored), len(outcomes.refused)
    return {
        "images": assessed + refused,
        "assessed": assessed,
        "refusal_rate": round(refused / (assessed + refused), 4),
        **_errors(outcomes.scored),
    }


def _errors(scored: Sequence[Scored]) -> Figures:
    labels = np.array([each.label_months for each in scored])
    errors = np.array([each.error_months for each in scored]).round(6)
    low, high = np.array([each.assessment.interval_months for each in scored]).reshape(-1, 2).T
    patients = [each.case.patient for each in scored]
    enough = len(scored) >= _FEWEST_FOR_SPREAD

    def mean(values: Any) -> float | None:
        return float(np.mean(values)) if scored else None

    figures = {
        "mae_months": mean(np.abs(errors)),
        "mae_interval_months": mean_interval(np.abs(errors), patients) if enough else None,
        "rmse_months": float(np.sqrt(np.mean(errors**2))) if scored else None,
        "bias_months": mean(errors),
        "bias_interval_months": mean_interval(errors, patients) if enough else None,
        **{f"within_{months}_months": mean(np.abs(errors) <= months) for months in (6, 12, 24)},
        "pearson_r": pearson_r(labels, labels + errors) if enough else None,
        "icc": icc(labels, labels + errors) if enough else None,
        "interval_coverage": mean((low <= labels) & (labels <= high)),
        "interval_width_months": mean(high - low),
    }
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in figures.items()}
