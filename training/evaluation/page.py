"""One HTML page that needs no other file and no network."""

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from boneage.training.evaluation import pictures
from boneage.training.evaluation.outcomes import Outcomes
from boneage.training.evaluation.summary import Figures, figure

_MOST_PICTURES = 12


def render_page(figures: Figures, outcomes: Outcomes, images: Path) -> str:
    worst = sorted(outcomes.scored, key=lambda each: -abs(each.error_months))[:_MOST_PICTURES]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figure"] = figure
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(
        figures=figures,
        images=images,
        regression=outcomes.scored and pictures.regression(outcomes.scored),
        bland_altman=outcomes.scored and pictures.bland_altman(outcomes.scored),
        worst=[(each, pictures.thumbnail(each.case, each.assessment.regions)) for each in worst],
        refused=[(case, why, pictures.thumbnail(case, None)) for case, why in outcomes.refused[:_MOST_PICTURES]],
    )
