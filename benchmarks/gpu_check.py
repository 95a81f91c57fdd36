"""`make gpu-check`: the tests on CuPy, JAX and torch on a GPU, then the GPU benchmarks.

It runs from a plain source tree with the Python at hand, needs no network, and writes
gpu-results.json. It passes only if every test ran and passed, and every benchmark agreed.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
WHEELS = ROOT / "wheels"
TEST_SECONDS, BENCHMARK_SECONDS = 330, 120

# What a GPU machine may well lack, by import name. The large packages must be there already.
SMALL = {
    "array_api_compat": "array-api-compat",
    "array_api_strict": "array-api-strict",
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
LARGE = ["cupy", "jax", "torch", "numba", "numba_cuda", "sklearn", "pandas"]
SUITE = ["reference", "hard_numbers", "rules", "properties", "devices", "jax", "cuda", "streaming"]
SUITE += ["leave_one_out", "nonparametric"]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, check=False, **options)


def card():
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True).splitlines()[0]
    except (OSError, subprocess.CalledProcessError, IndexError):
        sys.exit("gpu-check FAILED: no NVIDIA GPU was found, so nothing was checked.")


def prepare(scratch):
    if absent := [name for name in LARGE if not importlib.util.find_spec(name)]:
        sys.exit(f"gpu-check FAILED: {sys.executable} lacks {', '.join(absent)}.")
    if absent := [wheel for name, wheel in SMALL.items() if not importlib.util.find_spec(name)]:
        offline = "--no-index", "--no-deps", "--find-links", WHEELS, "--target", scratch / "site"
        if python("-m", "pip", "install", "-q", *offline, *absent).returncode:
            sys.exit(f"gpu-check FAILED: {', '.join(absent)} missing. Run `make gpu-wheels` first.")
    os.environ.update(
        PYTHONPATH=os.pathsep.join(map(str, [ROOT / "src", ROOT / "kernels", scratch / "site"])),
        DISCRIM_TEST_GPU="1",
        SCIPY_ARRAY_API="1",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",  # several libraries and workers share the card
    )


def run_for(seconds, *arguments):
    """The exit status, or None if time ran out."""
    try:
        return python(*arguments, timeout=seconds).returncode
    except subprocess.TimeoutExpired:
        return None


def run_tests(report):
    files = [str(next(ROOT.glob(f"tests/**/test_{name}.py"))) for name in SUITE]
    options = "-q", "-n", "auto", "--maxprocesses", 12, "--tb=short", "--junitxml", report
    status = run_for(TEST_SECONDS, "-m", "pytest", *options, *files)
    cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    outcomes = {"failure", "error", "skipped"}
    unpassed = [case.get("name") for case in cases if outcomes & {child.tag for child in case}]
    passed = status == 0 and bool(cases) and not unpassed
    return {"passed": passed, "exit_status": status, "count": len(cases), "not_passed": unpassed}


def run_benchmarks(report):
    status = run_for(BENCHMARK_SECONDS, "benchmarks/gpu_speed.py", report)
    figures = json.loads(report.read_text()) if report.exists() else {}
    return {"passed": status == 0, "exit_status": status, **figures}


def main():
    if sys.argv[1:] == ["--download"]:
        sys.exit(
            python("-m", "pip", "download", "--no-deps", "-d", WHEELS, *SMALL.values()).returncode
        )
    results, start = {"card": card()}, time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        prepare(scratch)
        results["tests"] = run_tests(scratch / "tests.xml")
        results["benchmarks"] = run_benchmarks(scratch / "speed.json")
    results["seconds"] = round(time.monotonic() - start)
    output = Path(os.environ.get("GPU_RESULTS", ROOT / "gpu-results.json"))
    output.write_text(json.dumps(results, indent=2) + "\n")
    if not (results["tests"]["passed"] and results["benchmarks"]["passed"]):
        sys.exit(f"gpu-check FAILED on {results['card']}: see {output}.")
    print(f"gpu-check passed on {results['card']}: see {output}.")


if __name__ == "__main__":
    main()
