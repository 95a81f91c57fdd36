PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install -q --python $(BIN)/python

.PHONY: demo test test-slow test-exhaustive test-emulated lint docs bench gpu-rehearsal gpu-check gpu-wheels clean

demo: .venv/has-discrim
	$(BIN)/discrim demo

# The workers fill the cores, so idle BLAS and OpenMP threads that spin would only slow them.
TEST_ENV := OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive
# glibc keeps freed memory for the next array, which saves page faults.
TEST_ENV += MALLOC_MMAP_THRESHOLD_=1000000000 MALLOC_TRIM_THRESHOLD_=1000000000
# Many tests start a process, and each would compile the same source again.
TEST_ENV += PYTHONDONTWRITEBYTECODE=
PYTEST := $(TEST_ENV) $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

test: .venv/has-test
	$(PYTEST) -m "not (simulation or optimized or exhaustive)"

# The simulations, and the JAX tests that rounding could upset, compiled as they are for users.
test-slow: .venv/has-test
	DISCRIM_TEST_XLA_DEFAULTS=1 $(PYTEST) -m "(simulation or optimized) and not exhaustive"

test-exhaustive: .venv/has-test
	$(PYTEST) -m exhaustive

# The CuPy tests with no GPU. EMULATOR is the folder that holds the `gpu_on_cpu` package.
test-emulated: .venv/has-test .venv/has-heavy .venv/cupy
	DISCRIM_TEST_GPU=emulated PYTHONPATH=$(abspath $(EMULATOR)):$(abspath .venv/cupy) $(PYTEST) -p gpu_on_cpu

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-docs
	$(BIN)/mkdocs build --strict --quiet

bench: .venv/has-bench
	$(BIN)/pytest benchmarks -q -rs --benchmark-quiet $(if $(ONLY),-k "$(ONLY)")

gpu-rehearsal: .venv/has-test .venv/has-heavy .venv/cupy
	EMULATOR=$(abspath $(EMULATOR)) PYTHONPATH=.venv/cupy $(TEST_ENV) $(BIN)/python benchmarks/gpu_check.py $(STEPS)

# These two use the Python at hand, with its own CuPy, JAX and torch, and no network for the check.
gpu-check:
	$(PYTHON) benchmarks/gpu_check.py $(STEPS)

gpu-wheels:
	$(PYTHON) benchmarks/gpu_check.py --download

clean:
	rm -rf .venv dist site

.venv/has-discrim: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv
	$(INSTALL) -e .
	touch $@

# Apart from the rest, as scikit-learn's checks would try CuPy and find no GPU.
.venv/cupy: .venv/has-discrim
	$(INSTALL) --no-deps --upgrade --target $@ --group emulated
	touch $@

# One for each dependency group in pyproject.toml.
.venv/has-%: .venv/has-discrim
	$(INSTALL) --group $*
	touch $@
