PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint lock check-release

demo: .venv/installed
	$(BIN)/cyp demo

test: lint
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

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --all-extras --python-version 3.11 --no-header --no-annotate \
		pyproject.toml -o requirements.lock

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

# uv installs several times as fast as pip does.
.venv/installed: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c requirements.lock -e .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(BIN)/pip install --quiet -c requirements.lock -e '.[dev]'
	touch $@ .venv/installed
