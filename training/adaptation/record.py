"""What an adapted bundle's manifest says of its making. It holds counts and averages, and nothing of any child."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from boneage.inference.scoring import student_interval
from boneage.training.adaptation.choice import FEWEST_CHILDREN, CrossValidation, Values
from boneage.training.adaptation.methods import PARENT
from boneage.training.evaluation.summary import figure


def held_out_evidence(validation: CrossValidation, errors: Values) -> dict[str, Any]:
    """The parent against the new model, whose `errors` come from fits that did not see the child's label."""
    parent_errors = validation.errors[PARENT]
    gains = np.abs(parent_errors) - np.abs(errors)
    boys = validation.hands.male[:, 0].numpy() > 0.5
    return {
        **_both(parent_errors, errors),
        "children": validation.hands.children,
        "label_years": [
            round(float(months) / 12) for months in np.percentile(validation.hands.months.numpy(), (5, 95))
        ],
        "gain_months": _rounded(gains.mean()),
        "gain_interval_months": student_interval(zip(validation.hands.patients.tolist(), gains.tolist(), strict=True)),
        "by_sex": {
            sex: _both(parent_errors[own], errors[own]) for sex, own in (("F", ~boys), ("M", boys)) if own.any()
        },
        "mae_months_by_method": {
            str(method): _rounded(np.abs(own).mean()) for method, own in validation.errors.items()
        },
    }


def in_words(made: dict[str, Any]) -> Iterator[str]:
    yield (
        f"Used {made['images']} hands, with ages for {made['labelled_children']} children. "
        f"The model refused {made['refused_images']} more."
    )
    held_out, kept = made["held_out"], made["method"] == str(PARENT)
    if held_out is None:
        yield "The parent's ages are kept." if kept else f"Method: {made['method']}."
        yield f"No change can be checked without readers' ages for {FEWEST_CHILDREN} children. Aim for 150."
        return
    yield "Cross-validated mean absolute error, in months:"
    for method, mae_months in held_out["mae_months_by_method"].items():
        yield f"  {method:<25}{mae_months:6.2f}{'  <- used' if method == made['method'] else ''}"
    if kept:
        yield "Nothing that was tried clearly beat the parent, so its ages are kept."
        yield "Its interval was checked against these labels."
    else:
        gain = figure(held_out["gain_interval_months"], "+.2f")
        yield (
            f"On held-out children the error goes from {held_out['parent_mae_months']:.2f} to "
            f"{held_out['mae_months']:.2f} (95% interval of the gain: {gain}), "
            f"and the bias from {held_out['parent_bias_months']:+.2f} to {held_out['bias_months']:+.2f}."
        )
        yield "That holds for bone ages of about {} to {} years, where the labels lie.".format(*held_out["label_years"])


def _both(parent_errors: Values, errors: Values) -> dict[str, Any]:
    return {
        "images": len(errors),
        "parent_mae_months": _rounded(np.abs(parent_errors).mean()),
        "mae_months": _rounded(np.abs(errors).mean()),
        "parent_bias_months": _rounded(parent_errors.mean()),
        "bias_months": _rounded(errors.mean()),
    }


def _rounded(value: Any) -> float:
    return round(float(value), 3)
