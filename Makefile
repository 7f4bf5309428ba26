PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/base
	mkdir -p build
	$(BIN)/python -m postacc_jax.sweep --method paper --out build/demo.h5 --summary build/demo.csv --force
	$(BIN)/postacc report build/demo.h5 --out build/report.html --force

test: lint
	$(BIN)/python -m pytest -n 2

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
