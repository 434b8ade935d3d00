PYTHON ?= python3
BIN := .venv/bin
# Python compiles what is used, once. Installing would compile far more, and each test's process again.
unexport PYTHONDONTWRITEBYTECODE

LOWEST := .venv/lowest
# Prints the runtime and PostgreSQL requirements, with each >= turned into ==.
PIN_LOWEST := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	required = project["dependencies"] + project["optional-dependencies"]["postgres"]; \
	print("\n".join(required).replace(">=", "=="))
QUICK_TESTS := tests/cli/test_commands.py tests/store/test_postgres.py tests/store/test_format_1.py

.PHONY: demo test test-lowest lint format docs bench install

demo: .venv/installed
	$(BIN)/foldbook demo

test: install
	$(BIN)/pytest --numprocesses=auto --dist=worksteal

# The quick tests again, with the oldest release of each dependency that pyproject.toml allows.
test-lowest: install
	$(BIN)/python -m venv --clear --without-pip $(LOWEST)
	$(BIN)/python -c '$(PIN_LOWEST)' > $(LOWEST)/requirements.txt
	$(BIN)/pip --python $(LOWEST)/bin/python install --quiet --no-compile \
		--requirement $(LOWEST)/requirements.txt . hypothesis pytest
	@rm -rf build/lib build/bdist.* # or deleted files would get into the next build
	$(LOWEST)/bin/pytest --quiet -p no:cacheprovider $(QUICK_TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/installed
	$(BIN)/python docs/generate.py > docs/cli.new && mv docs/cli.new docs/cli.md

bench: .venv/extra-bench
	$(BIN)/python -m bench

install: .venv/extra-dev

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/extra-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	@touch $@
