PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The CUDA extra that the driver can run, or nothing where there is no NVIDIA GPU.
CUDA = $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null \
	| awk -F. 'NR == 1 && $$1 + 0 { print ($$1 >= 580 ? ",cuda13" : ",cuda12") }')

.PHONY: demo test test-oldest lint bench gpu-check

demo: $(VENV)/.demo
	$(BIN)/python -m examples.demo

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n auto $(TESTS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs Python 3.11: the oldest versions have no wheels for later ones.
test-oldest:
	PIP_CONSTRAINT=tests/oldest.txt $(MAKE) test VENV=.venv-oldest

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.matrix

# Installs nothing, so that it runs with no network.
gpu-check:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check

$(VENV)/.demo $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*$(CUDA)]"
	touch $@
