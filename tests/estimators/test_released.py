"""What release 0.1.1 stored opens, and gives the labels that it gave."""

import pickle
import pickletools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from daskmeans import KMeans, load_model, open_data

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
FOLDER = Path(__file__).parents[1] / "fixtures/release-0.1.1"
TABLE = pd.DataFrame({"x": [0.0, 1, 2, 10, 11, 12, 13, 30], "y": [0.0, 1, 0, 5, 6, 5, 6, 9]})
HALVES = [1, 1, 1, 0, 0, 0, 0, 0]


@pytest.fixture
def pickled():
    return pickle.loads((FOLDER / "estimators.pickle").read_bytes())


@pytest.mark.parametrize("name", ["kmeans", "kmedoids", "bisecting", "warm"])
def test_pickled_estimators(pickled, name, tmp_path):
    old = pickled[name]
    old.save(tmp_path / "model.npz")
    for model in (old, pickle.loads(pickle.dumps(old)), load_model(tmp_path / "model.npz")):
        assert model.predict(TABLE[["y", "x"]]).tolist() == old.labels_.tolist()
    assert old.fit(TABLE).n_iter_ > 0


def test_pickled_medoids_and_trees(pickled):
    assert pickled["kmedoids"].medoid_indices_.tolist() == [5, 1]
    assert pickled["bisecting"].tree_["size"][0] == 7


def test_a_new_pickle_names_only_public_classes_and_the_model(pickled):
    words = {word for _, word, _ in pickletools.genops(pickle.dumps(pickled["bisecting"]))}
    modules = {word for word in words if str(word).startswith("daskmeans")}
    assert modules == {"daskmeans.estimators.bisecting", "daskmeans.models.model"}


def test_models_of_encoded_tables(pickled, tmp_path):
    TABLE.assign(plan=[*"aaabbbbb"]).iloc[:, ::-1].to_csv(tmp_path / "t.csv", index=False)
    for model in (
        pickled["encoded"],
        *map(load_model, [FOLDER / "encoded.npz", FOLDER / "table.npz"]),
    ):
        labels = model.predict(open_data(tmp_path / "t.csv", model=model))
        assert labels.compute().tolist() == HALVES


def test_a_model_of_a_grid():
    grid = xr.Dataset({"v": (("cell", "band"), TABLE[["y", "x"]])}, {"band": [665, 490]})
    assert load_model(FOLDER / "grid.npz").predict(grid).to_numpy().tolist() == HALVES


def test_a_checkpoint_of_scaled_rows_goes_on_to_the_result_that_it_would_have_had(tmp_path):
    table = TABLE.assign(member=[1, 0, 0, 0, 1, 0, 0, 0], y=TABLE["y"] - 3)
    shutil.copy(FOLDER / "checkpoint.npz", tmp_path)
    model = KMeans(2, init=table[:2].to_numpy(), standardize=True, tol=0)
    for _ in range(2):  # the second time from the checkpoint that the first has rewritten
        model.fit(table, checkpoint=tmp_path)
        np.testing.assert_allclose(model.cluster_centers_, np.load(FOLDER / "resumed.npy"))


def test_drift_from_a_model_that_knows_only_means_and_deviations(pickled):
    rows = pd.concat([TABLE] * 50)
    assert pickled["kmeans"].drift(rows)["findings"] == []
    assert pickled["kmeans"].drift(rows.assign(x=None))["findings"][0].startswith('column "x"')
    assert pickled["kmeans"].describe()["rows"].iloc[-1] > 0
