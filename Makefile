PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find model trainer -name '*.py')

.PHONY: demo test lint lock check-release

demo: .venv/installed .venv/kernels
	$(BIN)/cyp demo

test: lint .venv/kernels
	scripts/install-test-programs.sh
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-release: .venv/installed-dev
	scripts/check-release.sh

include benchmarks/bench.mk

lock:
	uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet -c requirements.lock -e .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet -c requirements.lock -e '.[dev]'
	touch $@ .venv/installed

# Numba's cache does not notice an edit to a kernel that another file calls.
.venv/kernels: $(SOURCES) | $(BIN)/pip
	find model trainer -name '*.nb[ic]' -delete
	touch $@
