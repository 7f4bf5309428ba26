PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
OLD_PANDAS = $(shell sed -n 's/.*"pandas>=\([0-9.]*\)".*/\1/p' pyproject.toml)
WITH_OLD_PANDAS = PYTHONPATH=$(abspath $(VENV)/old-pandas) $(BIN)/python
FRAME_TESTS = tests/tables tests/test_curves.py tests/test_estimates.py tests/test_format.py tests/test_metrics.py \
	tests/test_scikit.py tests/test_store.py tests/test_sweep.py tests/forecasts/test_comparison.py \
	tests/forecasts/test_forecast_commands.py tests/forecasts/test_results.py tests/report/test_page.py \
	tests/taggers/test_measure.py

.PHONY: demo test test-old-pandas lint docs

demo: $(VENV)/base
	mkdir -p build
	$(BIN)/python -m postacc_jax.sweep --method paper --out build/demo.h5 --summary build/demo.csv --force
	$(BIN)/postacc report build/demo.h5 --out build/report.html --force

test: lint
	$(BIN)/python -m pytest -n 2

# The tests that read or make tables, with the oldest pandas that pyproject.toml allows laid over the environment.
test-old-pandas: $(VENV)/old-pandas/installed
	$(WITH_OLD_PANDAS) -c 'import pandas; assert pandas.__version__ == "$(OLD_PANDAS)", pandas.__version__'
	$(WITH_OLD_PANDAS) -m pytest -n 2 $(FRAME_TESTS)

docs: $(VENV)/base
	$(BIN)/python docs/reference.py

# Types are checked on Python 3.11. Later ones get NumPy 2.6, whose stubs take mypy over ten minutes.
lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	if $(BIN)/python -c 'import sys; sys.exit(sys.version_info >= (3, 12))'; then $(BIN)/mypy; fi
	PYTHONPATH=.:kernels $(BIN)/lint-imports

$(VENV)/base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/dev: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@ $(VENV)/base

$(VENV)/old-pandas/installed: $(VENV)/dev
	rm -rf $(@D)
	$(BIN)/python -m pip install --quiet --no-deps --target $(@D) pandas==$(OLD_PANDAS) pytz tzdata
	touch $@
