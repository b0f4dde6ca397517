"""The steadiness and refusal figures as Markdown tables."""

from collections.abc import Iterator

from boneage.training.evaluation.statistics import Figures
from boneage.training.evaluation.steadiness import LARGE_SHIFT_MONTHS
from boneage.training.evaluation.summary import figure


def lines(figures: Figures) -> Iterator[str]:
    yield f"Model {figures['model_id']}; shifts in months.\n"
    yield "| The same hand | Hands | Mean shift | 95% interval | Bias | Largest | Refused |"
    yield "|---|---|---|---|---|---|---|"
    for name, row in (figures["altered"] | {"its other copy": figures["copies"]}).items():
        if row:
            shift = figure(row["mean_shift_months"], ".2f"), figure(row["mean_shift_interval_months"], ".2f")
            rest = figure(row["bias_months"], "+.2f"), figure(row["largest_shift_months"], ".1f")
            yield f"| {name} | {row['images']} | {' | '.join(shift + rest)} | {row['images'] - row['assessed']} |"
    yield f"\n| Own age or none | Hands | Refused | Moved over {LARGE_SHIFT_MONTHS} | Share | Mean shift | Largest |"
    yield "|---|---|---|---|---|---|---|"
    for name, row in figures["hazards"].items():
        if row["images"]:
            counts = row["images"], row["images"] - row["assessed"], row["large_shifts"]
            shift = figure(row["mean_shift_months"], ".2f"), figure(row["largest_shift_months"], ".1f")
            share = f"{row['large_shifts'] / row['images']:.1%}"
            yield f"| {name} | {' | '.join((*map(str, counts), share, *shift))} |"
    yield "\n| Images | Count | Got an age | Refused |\n|---|---|---|---|"
    parts = figures["not_hands"]["parts"] if figures["not_hands"] else {}
    rows = {
        "the hands as they are": figures["hands"],
        "other hands": figures["other_hands"],
        **figures["spoilt"],
        "not hands": figures["not_hands"],
        **{f"not hands: {name}": part for name, part in parts.items()},
    }
    for name, row in rows.items():
        if row:
            yield f"| {name} | {row['images']} | {row['assessed']} | {figure(row['refusal_rate'], '.1%')} |"
