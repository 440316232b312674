import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from daskmeans import BisectingKMeans, KMeans, KMedoids
from tests import oracle

ROWS = oracle.overlapping(300)
# scikit-learn excuses its own KMeans from the same two.
EXCUSED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "seeding draws rows, so repeating them gives other draws than weighting them",
)


@pytest.mark.filterwarnings("ignore:the input has only")
@parametrize_with_checks(
    [KMeans(), KMedoids(3, random_state=0), BisectingKMeans(3)],
    expected_failed_checks=lambda _: EXCUSED,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_pipeline_and_pickle():
    pipeline = make_pipeline(StandardScaler(), KMeans(4, random_state=0)).fit(ROWS)
    expected = KMeans(4, random_state=0).fit_predict(StandardScaler().fit_transform(ROWS))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(ROWS), expected)


def test_a_clone_keeps_the_fitted_model_that_it_starts_from():
    first = KMeans(4, random_state=0).fit(ROWS)
    np.testing.assert_array_equal(clone(KMeans(4, init=first)).fit_predict(ROWS), first.labels_)
