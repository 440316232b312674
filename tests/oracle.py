"""Plain float64 NumPy versions of what the package does fast, and data to try them on."""

import numpy as np


def gaps(rows, centers, manhattan=False):
    rows = np.asarray(rows, np.float64)
    return np.stack([(abs(rows - c) if manhattan else (rows - c) ** 2).sum(1) for c in centers], 1)


def assert_nearest(labels, rows, centers, manhattan=False):
    """Where the labels differ from the oracle's, only the order of summation may be the cause."""
    labels, table = np.asarray(labels), gaps(rows, centers, manhattan)
    assert labels.shape == (len(table),)
    assert ((labels >= 0) & (labels < len(centers))).all()
    other = np.flatnonzero(labels != table.argmin(1))
    assert (table[other, labels[other]] <= table[other].min(1) * (1 + 4e-16 * len(rows[0]))).all()
    for i in other:
        # Terms that give one sum in every order leave rounding no excuse.
        pair = np.asarray(centers)[[labels[i], table[i].argmin()]]
        terms = abs(np.asarray(rows[i], np.float64) - pair) ** (1 if manhattan else 2)
        assert not (terms[0] == terms[1]).all() and not all(map(_adds_up_exactly, terms))


def _adds_up_exactly(terms):
    unit = 2.0 ** (np.frexp(terms.sum())[1] - 53)
    return np.count_nonzero(terms) <= 2 or (terms % unit == 0).all()


def lloyd(rows, centers, passes, weights=None):
    """The centres after each pass."""
    rows = np.asarray(rows, np.float64)
    weights = np.ones(len(rows)) if weights is None else weights
    path = []
    for _ in range(passes):
        labels = gaps(rows, centers).argmin(1)
        members = [labels == c for c in range(len(centers))]
        centers = np.array([np.average(rows[m], axis=0, weights=weights[m]) for m in members])
        path.append(centers)
    return path


def blobs(n, k=20, d=4, seed=0, spread=50):
    """Rows with unit noise, and their true centres."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-spread, spread, (k, d))
    return centers[rng.integers(k, size=n)] + rng.standard_normal((n, d)), centers


def overlapping(n, d=8, seed=0):
    """Rows on which k-means has many local optima, so that any difference in a run shows."""
    return blobs(n, 30, d, seed, spread=2)[0]


def n_missed(found, true):
    """The centroid index: how many true centres are the nearest to no found one."""
    return len(true) - len(set(gaps(found, true).argmin(1)))
