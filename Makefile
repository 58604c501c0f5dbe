# Every target does its own set-up. Only Python and make need to be installed.

# Without cached bytecode, importing the scientific stack takes three times as long.
unexport PYTHONDONTWRITEBYTECODE

UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo .uv/bin/uv)
BIN := .venv/bin

# The tested versions, so that another project's release cannot break these targets.
TESTED := --constraints constraints.txt --build-constraints constraints.txt

.PHONY: demo test lint wheel bench reports tutorial constraints install install-dev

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
	$(UV) build --quiet --wheel --build-constraints constraints.txt

bench: install-dev  ## Measure speed against the peers, on an otherwise idle machine
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.multilevel speed
	$(BIN)/python -m benchmarks.first_run
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.mixed speed

reports: install  ## Rebuild the committed gallery
	$(BIN)/bayestwin run models/*.toml --out reports --markdown-only

tutorial: install  ## Rebuild the tutorial's output and pictures
	$(BIN)/python examples/build_tutorial.py

constraints: $(filter .uv/%,$(UV))  ## Move constraints.txt to the newest versions; then run .ci/run
	echo . | $(UV) pip compile - --quiet --upgrade --universal --python-version 3.12 --no-annotate \
		pyproject.toml --all-extras --group dev --group install --no-emit-package bayestwin \
		--custom-compile-command "make constraints" --output-file constraints.txt

install: $(BIN)/python $(filter .uv/%,$(UV))
	$(UV) pip install --python $(BIN)/python $(TESTED) --editable ".[formula]"

install-dev: $(BIN)/python $(filter .uv/%,$(UV))
	$(UV) pip install --quiet --python $(BIN)/python $(TESTED) --editable . --group dev

$(BIN)/python: | $(filter .uv/%,$(UV))
	$(UV) venv --quiet --allow-existing .venv

.uv/bin/uv:
	python3 -m venv .uv && .uv/bin/pip install --quiet -c constraints.txt uv \
		|| { rm -rf .uv && python3 -m pip install --quiet -c constraints.txt --target .uv uv; }
