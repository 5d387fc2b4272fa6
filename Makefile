PYTHON ?= python3
VENV ?= .venv
TESTS ?= tests
BIN := $(VENV)/bin
# One worker a file, in order: the PyMC tests share a compiler lock, and should start early.
PYTEST := $(BIN)/python -m pytest --quiet --numprocesses auto --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow lint docs site pictures

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(VENV)/installed
	$(BIN)/bnens evaluate sample:breast_cancer --target class \
		--model boosted_forest --model forest --model irsade --model rsade --model nb --model tan --model aode
	$(BIN)/bnens report sample:breast_cancer --target class -o "$(CURDIR)/report.html"

test: $(VENV)/installed
	$(PYTEST) -m "not slow" $(TESTS)

# The manual's code, NUTS, the studies, and the other kinds that tests/conftest.py lists.
test-slow: $(VENV)/installed
	$(PYTEST) -m slow $(TESTS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/python docs/generate.py
	$(MAKE) site

# The site of the pages as they stand, in out/site. Any warning, such as a broken link, fails it.
site: $(VENV)/installed
	rm -rf out/site out/doctrees
	$(BIN)/python -m sphinx --quiet --fail-on-warning --doctree-dir out/doctrees docs out/site
	@echo "Open out/site/index.html"

# Runs the pages, and rewrites their outputs and pictures.
pictures: $(VENV)/installed
	$(BIN)/python docs/redraw.py
