"""Stores in the layout that AnnData writes."""

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

from daskmeans import InputError, open_data
from daskmeans.io.arrays import boxes
from daskmeans.io.opening import open_source
from daskmeans.io.source import ReadOptions

COUNTS = np.random.default_rng(0).poisson(0.5, (50, 4)).astype("f4")


def write(path, genes="abcd", layout="csr"):
    root = zarr.open_group(path, mode="w", attributes={"encoding-type": "anndata"})
    matrix = sparse.csr_array(COUNTS[:, ["abcd".index(gene) for gene in genes]]).asformat(layout)
    X = root.create_group("X", attributes={"encoding-type": f"{layout}_matrix", "shape": [50, 4]})
    for name in ("data", "indices", "indptr"):
        X.create_array(name, data=getattr(matrix, name), chunks=(16,))
    names = root.create_group("var", attributes={"_index": "gene"})
    names.create_array("gene", shape=(4,), dtype=str)[:] = list(genes)
    root.create_group("obsm").create_array("X_pca", data=COUNTS[:, :2])
    return path


def test_each_cell_is_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(boxes, "PART_BYTES", 400)
    store = write(tmp_path / "a.zarr")
    for rows in (open_data(store), open_data(store, variables="X"), open_data(store / "X")):
        assert rows.numblocks[0] > 1
        assert_array_equal(rows.compute().toarray(), COUNTS)
    assert_array_equal(open_data(store, variables="obsm/X_pca"), COUNTS[:, :2])


def test_genes_are_matched_by_name(tmp_path):
    fitted = open_source(write(tmp_path / "a.zarr"), ReadOptions(exclude=["b"]))
    later = open_source(write(tmp_path / "b.zarr", "dcba"), ReadOptions(schema=fitted.schema))
    assert later.columns == ("a", "c", "d")
    assert_array_equal(later.parts[0].read().rows.toarray(), COUNTS[:, [0, 2, 3]])


def test_what_cannot_be_read_by_rows_is_named(tmp_path):
    with pytest.raises(InputError, match=r"csc_matrix.*tocsr"):
        open_data(write(tmp_path / "a.zarr", layout="csc"))
    with pytest.raises(InputError, match="obsm/X_pca"):
        open_data(tmp_path / "a.zarr", variables="umap")
