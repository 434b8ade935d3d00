PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint format docs bench install

demo: .venv/installed
	$(BIN)/foldbook demo

test: install
	$(BIN)/pytest --numprocesses=auto

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/installed
	$(BIN)/python docs/generate.py > docs/cli.md

bench: .venv/extra-bench
	$(BIN)/python -m bench

install: .venv/extra-dev

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/extra-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
