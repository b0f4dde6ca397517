"""One HTML page that needs no other file and no network."""

import base64
from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from boneage.training.evaluation import tables, wording
from boneage.training.evaluation.outcomes import Outcomes
from boneage.training.evaluation.statistics import Figures
from boneage.training.evaluation.summary import figure
from boneage.training.evaluation.thumbnails import thumbnail

_MOST_PICTURES = 12


def render_page(figures: Figures, outcomes: Outcomes, images: Path, plots: Mapping[str, bytes]) -> str:
    worst = sorted(outcomes.scored, key=lambda each: -abs(each.error_months))[:_MOST_PICTURES]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"figure": figure, "base64": lambda data: base64.b64encode(data).decode()}
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(
        figures=figures,
        images=images,
        table=tables.for_a_paper(figures),
        cautions=list(wording.cautions(figures)),
        notes=list(wording.notes(figures)),
        plots=plots,
        worst=[(each, thumbnail(each.case, each.assessment.regions)) for each in worst],
        refused=[(case, why, thumbnail(case, None)) for case, why in outcomes.refused[:_MOST_PICTURES]],
    )
