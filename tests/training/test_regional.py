"""The regional network's samples, and the check that it must pass."""

import numpy as np
import pytest
from PIL import Image

from boneage.inference.crops import Hand
from boneage.inference.manifest import Preprocessing
from boneage.inference.regions import Region
from boneage.training import probe
from boneage.training.obstructions import obstruct
from boneage.training.regional.calibration import CalibratedRegional


def test_a_region_counts_as_hidden_only_where_its_pixels_changed():
    hand = Hand.of(np.asarray(Image.open(probe._HAND)), probe._FRAME, Preprocessing(detail_px=80))
    plain = (hand.pixels - hand.background) / (hand.bone - hand.background)
    wrist_row = round(hand.frame.y - 0.3 * hand.frame.reach_px)
    seen = set()
    for seed in range(60):
        picture, (radius, carpals, fingers) = obstruct(hand, np.random.default_rng(seed))
        changed = np.abs(picture - plain) > 0.02
        hidden = (max(radius, carpals) > 0.2, fingers > 0.12)
        assert changed[wrist_row:].any() or not hidden[0]
        assert changed[:wrist_row].any() or not hidden[1]
        seen.add(hidden)
    assert seen >= {(True, False), (False, True), (True, True)}


@pytest.mark.parametrize(
    ("mae_months", "hidden_share", "usable"), [(10, 0.01, True), (30, 0.01, False), (10, 0.3, False)]
)
def test_a_network_that_errs_widely_or_turns_down_ordinary_hands_is_not_used(mae_months, hidden_share, usable):
    regional = CalibratedRegional(None, None, dict.fromkeys(Region, 8) | {Region.CARPALS: mae_months}, hidden_share)
    assert regional.is_usable(cascade_mae_months=6) == usable
