import os

import pytest
from hypothesis import HealthCheck, settings

import discrim
from libraries import LIBRARIES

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
