"""`make gpu-check`: the kernels' probes, then the timings, then the tests, in ten minutes.

It runs from a plain source tree with the Python at hand, and needs no network. Each step is a
process of its own. Every result is written to the report as it comes, so a crash or a time-out
loses only what had not finished. With EMULATOR set, it is a rehearsal, which records no times.
"""

import contextlib
import functools
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from gpu_report import EMULATED, PREFIX

ROOT = Path(__file__).resolve().parent.parent
WHEELS = ROOT / "wheels"
SECONDS = 570

# What a GPU machine may well lack, by import name. The large packages must be there already.
SMALL = {
    "array_api_compat": "array-api-compat",
    "array_api_strict": "array-api-strict",
    "fastcluster": "fastcluster",
    "hypothesis": "hypothesis",
    "sortedcontainers": "sortedcontainers",
    "lazy_loader": "lazy-loader",
    "mpmath": "mpmath",
    "narwhals": "narwhals",
    "pytest": "pytest",
    "iniconfig": "iniconfig",
    "pluggy": "pluggy",
    "pytest_timeout": "pytest-timeout",
    "xdist": "pytest-xdist",
    "execnet": "execnet",
}
CARDS_PYTHON = "--python-version", "3.12", "--platform", "manylinux_2_28_x86_64"


def suite():
    """Only the files that have tests for a GPU, as the others need more packages."""
    uses_gpu = re.compile(r"def test\w+\([^)]*\blibrary\b|mark\.(gpu|card|emulator)")
    every = sorted(ROOT.glob("tests/**/test_*.py"))
    files = [x for x in every if uses_gpu.search(x.read_text("utf-8")) or x.name == "test_jax.py"]
    options = "-q", "-n", "auto", "--maxprocesses", "12", "--dist", "worksteal", "--tb=short"
    plugins = ["-p", "gpu_report", "--continue-on-collection-errors"]
    plugins += ["-p", "gpu_on_cpu"] if EMULATED else []
    return ["-m", "pytest", *options, *plugins, *map(str, files)]


def steps():
    """In order of importance: each one's arguments for Python, and its longest time in seconds."""
    timings = {"probes": 90, "cupy": 150, "torch": 45, "jax": 75, "streaming": 45}
    script = str(ROOT / "benchmarks" / "gpu_speed.py")
    return {x: ([script, x], most) for x, most in timings.items()} | {"tests": (suite(), SECONDS)}


class Report:
    def __init__(self, path, card):
        self.path, self.contents = path, {"card": card, "passed": False}
        self.save()

    def add(self, step, name, value):
        self.contents.setdefault(step, {})[name] = value
        self.save()

    def save(self):
        draft = self.path.with_name(self.path.name + ".part")
        draft.write_text(json.dumps(self.contents, indent=2) + "\n")
        draft.replace(self.path)


def stop_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def run_step(report, step, arguments, seconds):
    """Whether it passed. The lines that it prints with `PREFIX` are its results."""
    report.add(step, "status", "started")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    command, start, output = [sys.executable, "-u", *arguments], time.monotonic(), []
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as process:
        stop = functools.partial(stop_group, process.pid)
        timer = threading.Timer(seconds, stop)
        timer.start()
        try:
            for line in process.stdout:
                other, _, result = line.partition(PREFIX)
                if result:
                    report.add(step, *json.loads(result))
                print(other + result, end="", flush=True)
                output.append(other)
            process.wait()
        finally:
            timer.cancel()
            stop()
    late = process.returncode and time.monotonic() - start >= seconds
    status = "out of time" if late else "failed" if process.returncode else "passed"
    if process.returncode:
        report.add(step, "last output", "".join(output)[-4000:].splitlines())
    report.add(step, "status", status)
    return status == "passed"


def card():
    if EMULATED:
        return "none: a rehearsal on the emulator"
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True).splitlines()[0]
    except (OSError, subprocess.CalledProcessError, IndexError):
        sys.exit("gpu-check FAILED: no NVIDIA GPU was found, so nothing was checked.")


def pip(*arguments):
    return subprocess.run([sys.executable, "-m", "pip", *map(str, arguments)], check=False)


def prepare(site):
    for module, wheel in SMALL.items():  # one by one: a step that needs none of them can still run
        if not importlib.util.find_spec(module):
            pip("install", "-q", "--no-index", "--no-deps", "-f", WHEELS, "--target", site, wheel)
    folders = [ROOT / "src", ROOT / "kernels", ROOT / "benchmarks", site]
    folders += filter(None, map(os.environ.get, ["EMULATOR", "PYTHONPATH"]))
    os.environ.update(
        PYTHONPATH=os.pathsep.join(map(os.path.abspath, folders)),
        DISCRIM_TEST_GPU="emulated" if EMULATED else "card",
        SCIPY_ARRAY_API="1",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",  # several libraries and workers share the card
    )


def main(chosen):
    if chosen == ["--download"]:
        options = "--no-deps", "--only-binary=:all:", "--platform", "manylinux2014_x86_64"
        sys.exit(pip("download", *options, *CARDS_PYTHON, "-d", WHEELS, *SMALL.values()).returncode)
    deadline, every, passed = time.monotonic() + SECONDS, steps(), []
    report = Report(Path(os.environ.get("GPU_RESULTS") or ROOT / "gpu-results.json"), card())
    with tempfile.TemporaryDirectory() as site:
        prepare(site)
        for step in chosen or every:
            arguments, most = every[step]
            passed.append(run_step(report, step, arguments, min(most, deadline - time.monotonic())))
    report.contents["passed"] = all(passed)
    report.save()
    print(f"gpu-check {'passed' if all(passed) else 'FAILED'}: see {report.path}.")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main(sys.argv[1:])
