"""The GPU check loses no result of a step that fails, and needs few packages."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("ending", "seconds", "status"),
    [
        ("pass", 60, "passed"),
        ("1 / 0", 60, "failed"),
        ("__import__('time').sleep(60)", 2, "out of time"),
    ],
)
def test_results_outlive_their_step(tmp_path, monkeypatch, ending, seconds, status):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    from gpu_check import PREFIX, Report, run_step

    script = f"""print('..{PREFIX}["fit", 1.5]')\n{ending}"""
    report = Report(tmp_path / "results.json", "a card")
    assert run_step(report, "timings", ["-c", script], seconds) == (status == "passed")
    saved = json.loads(report.path.read_text())["timings"]
    assert (saved["fit"], saved["status"]) == (1.5, status)
    assert ("ZeroDivisionError" in str(saved)) == (status == "failed")


def test_its_tests_load_without_the_packages_for_files_and_databases(monkeypatch):
    """A machine with a GPU may lack them, and have no network."""
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    from gpu_check import ROOT, suite

    absent = ["clevercsv", "dask", "duckdb", "polars", "pyreadstat", "python_calamine", "sqlglot"]
    arguments = ["--collect-only", "-q", *(x for x in suite() if x.endswith(".py"))]
    script = f"""if True:
        import sys, pytest
        sys.modules.update(dict.fromkeys({absent}))
        sys.exit(pytest.main({arguments}))
    """
    environment = os.environ | {"DISCRIM_TEST_GPU": "card"}
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, check=True)
