import re

import numpy as np
import pytest

from boneage.inference.scoring import error_months, not_enough_to_tell

CASES = [
    (192.0, 216.0, True, False, 0),
    (192.0, 180.0, True, False, 12),
    (12.0, 3.0, False, True, 0),
    (12.0, 18.0, False, True, -6),
    (100.0, 110.0, False, False, -10),
    (100.0, 90.0, False, False, 10),
]


@pytest.mark.parametrize(
    ("model", "reader", "above", "below", "error"),
    [*CASES, tuple(np.array(column) for column in zip(*CASES, strict=True))],
)
def test_a_bound_agrees_with_every_age_beyond_it_and_no_other(model, reader, above, below, error):
    assert np.array_equal(error_months(model, reader, at_or_above=above, at_or_below=below), error)


def test_the_children_that_are_asked_for_show_the_difference_four_times_in_five():
    gain, sd, children = 1.0, 6.0, 40
    half = 1.96 * sd / children**0.5
    more = int(re.search(r"about (\d+) more", not_enough_to_tell(children, gain, (gain - half, gain + half)))[1])
    studies = np.random.default_rng(0).normal(gain, sd, (1000, children + more))
    shown = studies.mean(axis=1) > 1.96 * studies.std(axis=1) / (children + more) ** 0.5
    assert shown.mean() == pytest.approx(0.8, abs=0.05)
