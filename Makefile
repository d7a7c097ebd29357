PINNED_PYTHON := python$(shell cat .python-version)
PYTHON ?= $(shell $(PINNED_PYTHON) -c '' 2>/dev/null && echo $(PINNED_PYTHON) || echo python3)
BIN := .venv/bin
PEERS := .peers/wsnsimpy/.installed .peers/pydistsim/.installed .peers/gradysim/.installed

.PHONY: demo test lint bench

demo: .venv/.installed
	$(BIN)/wsnsim run scenarios/hk-demo.yaml --out results/hk-demo --force

test: .venv/.installed-dev
	$(BIN)/pytest -q -n auto

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-dev
	-$(MAKE) --keep-going $(PEERS)
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed

# The benchmark's optional peers, an environment each. The parts of gradysim that it uses need none
# of that package's 1.5 GB of dependencies. The releases that pydistsim pins have no wheels for this
# Python, so it gets the latest.
wsnsimpy := wsnsimpy==1.0.1
pydistsim := --no-deps pydistsim==2.1.2
pydistsim-dependencies := ipython loguru matplotlib networkx pandas pypng scipy seaborn
gradysim := --no-deps gradysim==0.8.2

.peers/%/.installed:
	$(PYTHON) -m venv $(@D)
	$(if $($*-dependencies),$(@D)/bin/pip install --quiet $($*-dependencies))
	$(@D)/bin/pip install --quiet $($*)
	touch $@
