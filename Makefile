# Every target does its own set-up. It needs only Python 3.11 or newer, and keeps to .venv and .tools.

PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && command -v $$p && break; done)
UV ?= $(or $(shell command -v uv),.tools/bin/uv)
WORKERS ?= 4
ARGS ?=

BIN := .venv/bin
READY := .venv/.installed

# Trust the certificates that the system trusts, as pip does.
export UV_SYSTEM_CERTS ?= 1
export UV_PYTHON_DOWNLOADS := never

.PHONY: all check setup format format-check lint types layers test test-live dev chaos burst drill soak bench \
	check-package constraints

all: check test

check: format-check lint types layers

setup: $(READY)

$(READY): pyproject.toml constraints.txt | $(UV)
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer is needed. Name it with: make PYTHON=/path/to/python"; exit 1; }
	test -x $(BIN)/python || $(UV) venv --quiet --no-project --python "$(PYTHON)" .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraints constraints.txt --group dev --editable .
	@touch $@

# Debian and Ubuntu ship Python with neither pip nor venv, which leaves uv's own installer.
.tools/bin/uv:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer is needed. Name it with: make PYTHON=/path/to/python"; exit 1; }
	"$(PYTHON)" -m pip install --quiet --disable-pip-version-check --target .tools uv || \
		{ "$(PYTHON)" -m venv .tools && .tools/bin/pip install --quiet uv; } || \
		{ curl --fail --silent --show-error --location https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=.tools/bin sh; }
	@test -x $@

format: $(READY)
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

format-check: $(READY)
	$(BIN)/ruff format --check

lint: $(READY)
	$(BIN)/ruff check

types: $(READY)
	$(BIN)/mypy

layers: $(READY)
	$(BIN)/lint-imports

test: $(READY)
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

test-live: $(READY)
	TURNKEEP_LIVE=1 $(BIN)/pytest tests/live $(ARGS)

dev: $(READY)
	@exec $(BIN)/turnkeep dev turnkeep.demo:app $(ARGS)

chaos burst drill soak: $(READY)
	$(BIN)/python -m tests.$@ $(ARGS)

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

check-package: $(READY)
	$(BIN)/python -m tests.package $(abspath $(UV))

# ARGS=--upgrade moves every pin to its newest release.
constraints: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --all-extras --group dev --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml $(ARGS)
