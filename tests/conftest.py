import gc
import os

import pytest
from hypothesis import HealthCheck, settings

import discrim
import xla
from libraries import EMULATED, LIBRARIES, ON_GPU

os.environ.setdefault("SCIPY_ARRAY_API", "1")  # scikit-learn skips a check without it

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=20,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors],
)
settings.load_profile("seeded")

# These files go first, so that no worker ends the run alone with one long test.
LONG_TESTS = {"test_machine_code.py", "test_kernels.py", "test_sharding.py", "test_package.py"}
# Each reference case is compiled anew. One of these has a singular class. None is no case.
CASES_UNDER_JIT = {"bordeaux", "fish", None}


def pytest_configure():
    if not ON_GPU:
        xla.compile_quickly()
    gc.set_threshold(50_000)  # imports and compilers make millions of objects that stay alive


def pytest_collection_finish():
    gc.freeze()  # so that the garbage collector does not walk the imported libraries again


def pytest_itemcollected(item):
    """Mark the JAX tests that depend most on XLA's order of arithmetic, or that compile most."""
    file, given = item.path.name, item.callspec.params if hasattr(item, "callspec") else {}
    under_jit = given.get("library") == "jit"
    if file == "test_jax.py" or (file == "test_hard_numbers.py" and under_jit):
        item.add_marker("optimized")
    if file == "test_reference.py" and under_jit and given.get("name") not in CASES_UNDER_JIT:
        item.add_marker("exhaustive")


def pytest_collection_modifyitems(config, items):
    """On a GPU, run the tests that touch it. Elsewhere, leave out those that need it."""

    def wanted(item):
        if "portable" in item.name and "reversed" in item.name:  # it has no kernel of ours
            return False
        if item.get_closest_marker("emulator"):
            return EMULATED
        if item.get_closest_marker("card") or (ON_GPU and item.path.name == "test_jax.py"):
            return ON_GPU and not EMULATED
        if item.get_closest_marker("gpu"):
            return ON_GPU
        return not ON_GPU or "library" in item.fixturenames

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)
    items.sort(key=lambda item: item.path.name not in LONG_TESTS)


if EMULATED:

    @pytest.fixture(autouse=True, params=["forward", "reversed"])
    def thread_order(request):
        """A kernel that lacks a barrier is wrong in one of the two orders."""
        import gpu_on_cpu

        with gpu_on_cpu.reversed_threads(request.param == "reversed"):
            yield


@pytest.fixture(params=LIBRARIES)
def library(request):
    """Each way of running the core: see libraries.py."""
    library = LIBRARIES[request.param]()
    with discrim.options(engine=library.engine):
        yield library


@pytest.fixture(params=["portable", "kernels"])
def engine(request):
    """Both paths for NumPy arrays, whatever their size."""
    with discrim.options(engine=request.param):
        yield request.param
