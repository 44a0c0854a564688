# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The folder with brms's recorded answers and check.py, which is not part of this repository.
REFERENCE ?= ../shared/brms-reference

.PHONY: example cmdstan test exhaustive differential lint conformance calibrate bench guides docs

example: $(VENV)/installed
	$(BIN)/python examples/softmax.py

cmdstan: $(VENV)/installed
	$(BIN)/stanreg install

# Many tests start another Python, so bytecode is kept even where the environment turns that off.
PYTEST := PYTHONDONTWRITEBYTECODE= PYTHONPYCACHEPREFIX="$(abspath $(VENV))/pycache" $(BIN)/pytest -n 2 --dist worksteal

test: $(VENV)/installed-dev
	$(PYTEST)

exhaustive: $(VENV)/installed-dev
	STANREG_EXHAUSTIVE=1 $(PYTEST)

SEEDS ?= 0 3
differential: $(VENV)/installed-dev
	STANREG_SEEDS="$(SEEDS)" $(PYTEST) tests/differential

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

conformance: $(VENV)/installed
	for mode in designs exact published sample; do $(BIN)/python $(REFERENCE)/check.py $$mode || exit 1; done

calibrate: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.coverage
	$(BIN)/python -m benchmarks.modes

bench: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.run $(SUITES)

guides: $(VENV)/installed-dev
	$(BIN)/python -m docs.guides.rerun $(GUIDES)

docs: $(VENV)/installed-dev
	$(BIN)/python -m pip install --quiet -e ".[docs]"
	$(BIN)/mkdocs build --strict

# Python compiles the few modules that it imports in less time than pip takes for them all.
$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile -e .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
