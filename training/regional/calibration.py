"""Checks a regional network on held-out hands, and finds how far apart their regions usually are."""

from collections.abc import Sequence
from typing import NamedTuple

from boneage.inference.manifest import RegionalCalibration
from boneage.inference.regional import discordance, hidden_regions, region_ages
from boneage.inference.regions import Region
from boneage.training.calibration import upper_quantile
from boneage.training.located import Located, mean_error_months
from boneage.training.readers import Lines
from boneage.training.recipe import Recipe
from boneage.training.regional.network import Regional
from boneage.training.regional.train import region_estimates

_CONCORDANT_SHARE = 0.96
"""A point over 95%, which allows for the noise of some hundreds of hands."""
_FEWEST_FOR_DISCORDANCE = 500
_MOST_HIDDEN_SHARE = 0.1
_MOST_ERROR_RATIO = 2.0
_MOST_ERROR_MONTHS = 18.0


class CalibratedRegional(NamedTuple):
    network: Regional
    calibration: RegionalCalibration
    mae_months: dict[Region, float]
    hidden_share: float
    """Of the hands, with a region that it takes for hidden."""

    def is_usable(self, cascade_mae_months: float) -> bool:
        """A network that was trained on too little would refuse ordinary hands, or show ages that mean nothing."""
        most_months = max(_MOST_ERROR_RATIO * cascade_mae_months, _MOST_ERROR_MONTHS)
        return self.hidden_share <= _MOST_HIDDEN_SHARE and max(self.mae_months.values()) <= most_months


def calibrate_regional(
    network: Regional,
    lines: Lines,
    hands: Sequence[Located],
    whole_months: Sequence[float],
    recipe: Recipe,
    inherited: RegionalCalibration | None,
) -> CalibratedRegional:
    """With few hands, discordance keeps its `inherited` limit."""
    limits, gaps, months, hidden = recipe.limits, [], [], 0
    for hand, months_of_whole, parts in zip(
        hands,
        whole_months,
        region_estimates(network, hands, recipe.preprocessing, "Calibrating the regions"),
        strict=True,
    ):
        assert hand.sex
        gaps.append(discordance(parts, list(region_ages(parts, months_of_whole, hand.sex, lines[hand.sex], limits)))[0])
        months.append({region: lines[hand.sex](part.months) for region, part in parts.items()})
        hidden += bool(hidden_regions(parts, months_of_whole, lines[hand.sex], limits))
    few = len(hands) < _FEWEST_FOR_DISCORDANCE
    spreads = inherited.discordant_spreads if inherited and few else upper_quantile(gaps, _CONCORDANT_SHARE)
    errors = {region: round(mean_error_months([each[region] for each in months], hands), 2) for region in Region}
    return CalibratedRegional(
        network, RegionalCalibration(lines=lines, discordant_spreads=spreads), errors, hidden / len(hands)
    )
