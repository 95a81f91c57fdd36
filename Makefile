PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench gpu-check gpu-wheels clean

demo: .venv/has-discrim
	$(BIN)/discrim demo

# The workers fill the cores, so idle BLAS threads that spin would only slow them.
test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-docs
	$(BIN)/mkdocs build --strict --quiet

bench: .venv/has-bench
	$(BIN)/pytest benchmarks -q -rs --benchmark-quiet $(if $(ONLY),-k "$(ONLY)")

# These two use the Python at hand, with its own CuPy, JAX and torch, and no network for the check.
gpu-check:
	$(PYTHON) benchmarks/gpu_check.py

gpu-wheels:
	$(PYTHON) benchmarks/gpu_check.py --download

clean:
	rm -rf .venv dist site

.venv/has-discrim: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q -e .
	touch $@

# One for each dependency group in pyproject.toml.
.venv/has-%: .venv/has-discrim
	$(BIN)/pip install -q --group $*
	touch $@
