PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: install tools demo test test-slow test-setup test-cluster lint bench constraints

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
	$(INSTALL) --constraint constraints.txt --editable '.[dev,cluster,dlt,iceberg]'
	touch $@

# An S3 server for `test-cluster`, docker-compose to check compose.yaml, and dbt.
tools: .tools/bin/weed .tools/bin/dbt

.tools/bin/weed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge seaweedfs docker-compose

# dbt cannot share partita's pins, so it has an environment of its own.
.tools/bin/dbt: | .tools/bin/weed install
	$(PYTHON) -m venv --without-pip .tools/dbt
	$(BIN)/uv pip install --quiet --compile-bytecode --python .tools/dbt/bin/python 'dbt-core>=1.11,<1.12' 'dbt-duckdb>=1.12,<1.13'
	ln -sf ../dbt/bin/dbt $@

demo: install
	$(BIN)/python examples/demo.py

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m 'not slow and not cluster and not setup'

test-slow: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m slow

test-setup: install
	$(BIN)/pytest --numprocesses 2 -m setup

test-cluster: install
	$(BIN)/pytest -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

constraints: install
	echo uv | $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate --output-file constraints.txt pyproject.toml -
