import pytest

from daskmeans.kernels import centers


@pytest.fixture(autouse=True)
def screens_for_few_rows(monkeypatch):
    """Tests are small, and would otherwise never get past the plain search."""
    monkeypatch.setattr(centers, "PLAIN_WORK", 0)
