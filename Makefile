PYTHON ?= python3
BIN := .venv/bin

# A strict editable install links each source file, so a new set of files needs a new install.
SOURCES := $(shell find domain projections ledger cli -type f -not -name '*.pyc' | sort | cksum | cut -d' ' -f1)
LINKED := .venv/linked-$(SOURCES)
INSTALL := $(BIN)/pip install --quiet --config-settings editable_mode=strict --editable

.PHONY: demo test lint format docs bench install

demo: $(LINKED)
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

docs: $(LINKED)
	$(BIN)/python docs/generate.py > docs/cli.md

bench: .venv/extra-bench $(LINKED)
	$(BIN)/python -m bench

install: .venv/extra-dev $(LINKED)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

$(LINKED): pyproject.toml | $(BIN)/pip
	$(INSTALL) .
	@rm -f .venv/linked-* && touch $@

.venv/extra-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) '.[$*]'
	@rm -f .venv/linked-* && touch $@ $(LINKED)
