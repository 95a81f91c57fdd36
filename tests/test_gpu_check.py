"""The GPU check keeps what a step reported before it failed or ran out of time."""

import json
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

    script = f"""print('..{PREFIX}["fit", 1.5]'); {ending}"""
    report = Report(tmp_path / "results.json", "a card")
    assert run_step(report, "timings", ["-c", script], seconds) == (status == "passed")
    saved = json.loads(report.path.read_text())["timings"]
    assert (saved["fit"], saved["status"]) == (1.5, status)
    assert ("ZeroDivisionError" in str(saved)) == (status == "failed")
