"""Database servers. MySQL and Spark are used only where they are installed."""

import os
import shutil
from pathlib import Path

import pytest

import databases
import postgres


@pytest.fixture(scope="session")
def server():
    if (programs := postgres.installation()) is None:
        if os.environ.get("CI") == "true":
            pytest.fail("PostgreSQL is not installed.")
        pytest.skip("needs PostgreSQL")
    with postgres.running(programs) as started:
        yield started


@pytest.fixture(scope="session")
def mysql():
    if not (client := shutil.which("mysql")) or not shutil.which(
        "mysqld", path=Path(client).parent
    ):
        pytest.skip("needs mysql and mysqld on the path")
    with databases.running_mysql(Path(client).parent) as query:
        yield query


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    pytest.importorskip("pyspark")
    with databases.running_spark(tmp_path_factory.mktemp("spark")) as query:
        yield query
