# Every target does its own set-up. Only Python and make need to be installed.

# Without cached bytecode, importing the scientific stack takes three times as long.
unexport PYTHONDONTWRITEBYTECODE

UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .uv/bin/uv)
BIN := .venv/bin

.PHONY: demo test lint wheel bench reports tutorial install install-dev

demo: install  ## Run the analyses in models/ into reports/demo/
	$(BIN)/bayestwin run models/*.toml --out reports/demo --figures brief

test: install-dev  ## Run the tests
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

lint: install-dev  ## Check style, types and the import contracts
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel: $(filter .uv/%,$(UV))  ## Build the wheel into dist/
	$(UV) build --quiet --wheel

bench: install-dev  ## Measure speed against the peers, on an otherwise idle machine
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.multilevel speed
	$(BIN)/python -m benchmarks.first_run

reports: install  ## Rebuild the committed gallery
	$(BIN)/bayestwin run models/*.toml --out reports --markdown-only

tutorial: install  ## Rebuild the tutorial's output and pictures
	$(BIN)/python examples/build_tutorial.py

install: $(filter .uv/%,$(UV))
	$(UV) sync --inexact --no-dev

install-dev: $(filter .uv/%,$(UV))
	$(UV) sync --quiet --inexact

.uv/bin/uv:
	python3 -m venv .uv && .uv/bin/pip install --quiet uv \
		|| { rm -rf .uv && python3 -m pip install --quiet --target .uv uv; }
