PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The CUDA extra that the driver can run, or nothing where there is no NVIDIA GPU.
CUDA = $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null \
	| awk -F. 'NR == 1 && $$1 + 0 { print ($$1 >= 580 ? ",cuda13" : ",cuda12") }')
# dev brings CUDA 13's compiler, which cannot stand beside CUDA 12's.
TEST_EXTRA ?= $(if $(findstring cuda12,$(CUDA)),test,dev)

.PHONY: demo test test-oldest lint bench gpu-check

demo: $(VENV)/.has-demo
	$(BIN)/python -m examples.demo

test: $(VENV)/.has-$(TEST_EXTRA)
	$(BIN)/python -m pytest -n auto $(TESTS)

# Needs Python 3.11. CuPy needs a newer NumPy than the oldest, so its tests are left out.
test-oldest:
	PIP_CONSTRAINT=$(CURDIR)/tests/oldest.txt $(MAKE) test VENV=.venv-oldest TEST_EXTRA=test \
		CUDA= TESTS="--ignore=tests/cuda $(TESTS)"

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks.matrix

# Installs nothing, so that it runs with no network.
gpu-check:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check

$(VENV)/.has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*$(CUDA)]"
	touch $@
