"""The paragraph that a radiologist pastes into her report, from our template or the site's."""

import logging
from dataclasses import asdict
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boneage.node.clinic.result import Result
from boneage.node.clinic.trend import Earlier
from boneage.node.clinic.verbatim import clean
from boneage.node.reports.wording import phrases, remarks

if TYPE_CHECKING:
    from jinja2 import Template

log = logging.getLogger(__name__)

BUILT_IN = Path(__file__).with_name("dictation.jinja")
_LONGEST = 10_000
_COPIED = (
    *("withdrawn", "bone_age_months", "interval_months", "scale", "sex", "read_by", "age_months", "difference_months"),
    *("sd_score", "verdict", "skeleton_mature", "height_cm", "height_entered", "adult_height_cm"),
    *("adult_height_range_cm", "target_height_cm", "other_images_months"),
)


def dictation(result: Result) -> str:
    """It carries every caveat that bears on its figures, and the reason for each that is missing."""
    if result.template is not None:
        try:
            return fill(result.template, result)
        except Exception as error:  # A site's template may raise anything, and must not cost a child the report.
            log.warning("reports.template failed with %s, so the built-in wording is used", type(error).__name__)
    return fill(_built_in(), result)


def fill(template: str, result: Result) -> str:
    """Raises whatever the template does."""
    text = ""
    for piece in _compiled(template).generate(variables(result)):
        if len(text := text + piece) > _LONGEST * 10:
            break
    paragraph = clean(" ".join(text.split()))
    if not paragraph or len(paragraph) > _LONGEST or len(text) > _LONGEST * 10:
        raise ValueError(f"it must write 1 to {_LONGEST:,} characters")
    return paragraph


def variables(result: Result) -> dict[str, Any]:
    """What a template sees: plain values, and nothing that identifies the patient."""
    refusal = result.refusal if result.bone_age_months is None else None
    maturity, height = result.maturity, result.height
    return {name: getattr(result, name) for name in _COPIED} | {
        "reason": refusal and refusal.reason,
        "message": refusal and refusal.message,
        "bound": phrases.bound(result),
        "standard_months": result.standard and result.standard.months,
        "sd_months": maturity and maturity.sd_months,
        "close_to_limit": bool(maturity and maturity.close_to_limit),
        "height_sd_score": height and height.sd_score,
        "height_centile": height and height.centile,
        "adult_height_error_cm": result.adult_height and result.adult_height.error_cm,
        "region_ages_months": {age.region.value: age.months for age in result.region_ages if not age.at_or_above},
        "previous": _earlier(result.earlier[-1]) if result.earlier else None,
        "paced_from": _earlier(result.paced_from) if result.paced_from else None,
        "notes": [*remarks.cautions(result), *remarks.omissions(result)],
    }


def _earlier(then: Earlier) -> dict[str, Any]:
    return asdict(then) | {"taken_on": str(then.taken_on), "bound": phrases.bound(then), "pace": then.change_per_year}


@cache
def _built_in() -> str:
    return BUILT_IN.read_text(encoding="utf-8")


@lru_cache(maxsize=8)
def _compiled(template: str) -> "Template":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    environment.filters |= {
        "age": lambda months: phrases.years_and_months(months, spelt=True),
        "completed_age": lambda months: phrases.chronological_age(months, spelt=True),
        "years": lambda months: phrases.whole(months) // 12,
        "months": lambda months: phrases.whole(months) % 12,
        "whole": phrases.whole,
        "signed": lambda score: f"{score:+z.2f}",
        "ratio": phrases.pace,
        "centile": phrases.centile,
    }
    return environment.from_string(template)
