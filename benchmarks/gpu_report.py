"""How a step of the GPU check hands over its results. It is also the tests' pytest plugin."""

import collections
import json
import os

PREFIX = "result: "
EMULATED = bool(os.environ.get("EMULATOR"))

_outcomes = collections.Counter()


def record(name, value):
    print(f"{PREFIX}{json.dumps([name, value])}", flush=True)


def pytest_runtest_logreport(report):
    if "PYTEST_XDIST_WORKER" in os.environ or (report.passed and report.when != "call"):
        return
    _outcomes[report.outcome] += 1
    if not report.passed:
        record(report.nodeid, f"{report.outcome}: {report.longreprtext[-600:]}")
    if not report.passed or _outcomes.total() % 25 == 0:
        record("outcomes", _outcomes)


def pytest_sessionfinish(session):
    """A skipped test checked nothing, so it fails the run."""
    record("outcomes", _outcomes)
    if _outcomes["skipped"]:
        session.exitstatus = 1
