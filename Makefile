# Needs only Python 3.11 or later: each target sets up what it needs in .venv.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-long test-lowest lint benchmark notebooks

demo: .venv/with-plot
	$(BIN)/python examples/demo.py

test: .venv/with-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

test-long: .venv/with-test
	$(BIN)/pytest -q -m long

# The same tests, with the lowest version of each dependency that pyproject.toml allows.
test-lowest: .venv/with-lint
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct --editable ".[test]"
	NUMBA_CACHE_DIR=$(CURDIR)/build/lowest/numba build/lowest/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/with-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

notebooks: .venv/with-notebooks
	mkdir -p build/notebooks
	cp notebooks/*.ipynb build/notebooks/
	$(BIN)/jupyter execute --inplace --timeout 600 build/notebooks/*.ipynb

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
