import numpy as np
import pytest

from boneage.inference.scoring import error_months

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
