PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test bench compare lint format reference

# make's own variables must not reach the commands that the agent runs.
run: .venv/.run
	@env -u MAKEFLAGS -u MAKELEVEL -u MFLAGS -u MAKEOVERRIDES -u ARGS $(BIN)/dsh $(ARGS)

test: lint
	$(BIN)/pytest -q -n auto -rs $(ARGS)

bench: .venv/.dev
	@PYTHONPATH=benchmarks:tests/rigs $(BIN)/python -m suite $(ARGS)

compare: .venv/.dev
	@$(BIN)/python benchmarks/compare.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	PYTHONPATH=tests $(BIN)/lint-imports --no-logo --no-cache

format: .venv/.dev
	$(BIN)/ruff check --fix --quiet .
	$(BIN)/ruff format --quiet .

reference: .venv/.dev
	$(BIN)/python docs/reference.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dsh needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	@$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv ..." >&2
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable . >&2
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ .venv/.run
