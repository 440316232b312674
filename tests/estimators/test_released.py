"""What release 0.1.1 stored opens, and gives the labels that it gave."""

import pickle
import pickletools
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

from daskmeans import load_model, open_data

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
