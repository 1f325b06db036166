# Needs only Python 3.11 or later and make. The browser test also wants Chromium, and skips without it.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test wheel benchmarks

demo: $(VENV)/installed
	mkdir -p out
	$(BIN)/tdlab compare cliff-walking --alpha 0.5 --epsilon 0.1 --episodes 500 --runs 1000 --seed 0 --plot out/cliff.png --overwrite

test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n auto --dist loadfile

wheel: $(VENV)/installed
	rm -rf dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .

# Also needs a C compiler. ONLY=training picks a benchmark; YARDSTICK=folder times another cliff.c.
benchmarks: $(VENV)/installed-dev
	$(BIN)/pip install --quiet --group peers
	$(BIN)/python -m compileall -q src  # as an installed package is
	$(BIN)/python -m benchmarks $(if $(YARDSTICK),--yardstick $(YARDSTICK)) $(ONLY)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dask,explore]" --group dev
	touch $@
