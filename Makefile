PYTHON ?= python3
BIN := .venv/bin

# A strict editable install links each source file, so a new set of files needs a new install.
SOURCES := $(shell find domain projections ledger cli -type f -not -name '*.pyc' | sort | cksum | cut -d' ' -f1)
LINKED := .venv/linked-$(SOURCES)
INSTALL := $(BIN)/pip install --quiet --config-settings editable_mode=strict --editable

LOWEST := .venv/lowest
# Prints the runtime and PostgreSQL requirements, with each >= turned into ==.
PIN_LOWEST := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	required = project["dependencies"] + project["optional-dependencies"]["postgres"]; \
	print("\n".join(required).replace(">=", "=="))
QUICK_TESTS := tests/cli/test_commands.py tests/ledger/store/test_postgres.py \
	tests/ledger/upkeep/test_format_1.py

.PHONY: demo test test-lowest lint format docs bench install

demo: $(LINKED)
	$(BIN)/foldbook demo

test: install
	$(BIN)/pytest --numprocesses=auto

# The quick tests again, with the oldest release of each dependency that pyproject.toml allows.
test-lowest: install
	$(BIN)/python -m venv --clear --without-pip $(LOWEST)
	$(BIN)/python -c '$(PIN_LOWEST)' > $(LOWEST)/requirements.txt
	$(BIN)/pip --python $(LOWEST)/bin/python install --quiet --no-compile \
		--requirement $(LOWEST)/requirements.txt . hypothesis pytest pytest-xdist
	@rm -rf build/lib build/bdist.* # or deleted files would get into the next build
	$(LOWEST)/bin/pytest --numprocesses=auto $(QUICK_TESTS)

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
