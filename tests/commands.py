"""Running the `discrim` command within a test's process."""

import shlex

import pytest

from discrim.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a line in an empty folder, checks its exit code, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        found = main(shlex.split(line))
        printed = capfd.readouterr()
        assert found == code, printed.err
        return printed

    return run
