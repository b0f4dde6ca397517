"""A result in words. Every form and the console take their text from here, so that they cannot disagree."""

from boneage.node.reports.wording.paragraph import dictation
from boneage.node.reports.wording.phrases import (
    SEXES,
    bone_age,
    bound,
    conclusion,
    interval,
    moment,
    pace,
    person,
    refusal,
    region_age,
    sd_score,
    years_and_months,
)
from boneage.node.reports.wording.remarks import (
    DISCLAIMER,
    TRIAL,
    cautions,
    changes,
    conventions,
    disclaimer,
    notes,
    omissions,
)
from boneage.node.reports.wording.rows import comparisons, earlier, figures, headline, method, regions, summary

__all__ = [
    "DISCLAIMER",
    "SEXES",
    "TRIAL",
    "bone_age",
    "bound",
    "cautions",
    "changes",
    "comparisons",
    "conclusion",
    "conventions",
    "dictation",
    "disclaimer",
    "earlier",
    "figures",
    "headline",
    "interval",
    "method",
    "moment",
    "notes",
    "omissions",
    "pace",
    "person",
    "refusal",
    "region_age",
    "regions",
    "sd_score",
    "summary",
    "years_and_months",
]
