"""The oracle refuses what is wrong."""

import numpy as np
import pytest

from tests import oracle

CENTERS = np.array([[0.0, 0, 0], [2, 2, 2]])


@pytest.mark.parametrize(
    ("row", "right", "wrong"),
    [([2, 2, 2], 1, -1), ([2, 2, 2], 1, 0), ([1, 1, 1], 0, 1), ([0, 1, 2], 0, 1)],
)
def test_wrong_labels_are_refused(row, right, wrong):
    oracle.assert_nearest([right], np.array([row]), CENTERS)
    with pytest.raises(AssertionError):
        oracle.assert_nearest([wrong], np.array([row]), CENTERS)
