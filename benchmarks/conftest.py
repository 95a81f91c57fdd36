"""The `race` fixture: time discrim beside its peers, compare the answers, and print the ratios."""

import os
import platform
import statistics
import time
from pathlib import Path

import pytest

RESULTS = []
# Peers' thread pools spin for a while after a call, which would be charged to the next runner.
SETTLE_SECONDS = 0.12
SLOW_SECONDS = 3.0


def timed(call, repeat=1):
    """Seconds a call, and the answer. A peer in another process reports its own time."""
    time.sleep(SETTLE_SECONDS)
    start = time.perf_counter()
    for _ in range(repeat):
        answer = call()
    return getattr(answer, "own_seconds", (time.perf_counter() - start) / repeat), answer


@pytest.fixture
def race(benchmark):
    """`race(job, ours, {name: peer}, agree)` alternates the runners and records their medians."""

    def run(job, ours, peers, agree, target=None, rounds=7, repeat=1):
        answer, times = ours(), {name: [] for name in peers}
        for name, peer in peers.items():
            seconds, theirs = timed(peer)
            if seconds > SLOW_SECONDS:
                times[name].append(seconds)  # too slow for a warm-up to matter, or to repeat
            agree(answer, theirs)

        def peers_turn():
            for name, peer in peers.items():
                if not times[name] or times[name][0] <= SLOW_SECONDS:
                    times[name].append(timed(peer, repeat)[0])
            time.sleep(SETTLE_SECONDS)

        def our_turn():
            for _ in range(repeat):
                ours()

        benchmark.pedantic(our_turn, setup=peers_turn, rounds=rounds)
        medians = {name: statistics.median(values) for name, values in times.items()}
        benchmark.extra_info.update(medians)
        RESULTS.append((job, benchmark.stats.stats.median / repeat, medians, target))

    return run


def processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((x.split(": ")[1] for x in lines if "model name" in x), platform.processor())


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write(f"\n{processor()}, {os.cpu_count()} cores. Medians, in milliseconds.\n")
    write("| job | discrim | peers | ratio to the fastest | target |")
    write("| --- | --- | --- | --- | --- |")
    for job, ours, peers, target in RESULTS:
        ratio = min(peers.values()) / ours
        listed = ", ".join(f"{name} {milliseconds(seconds)}" for name, seconds in peers.items())
        goal = "" if target is None else f"{target:g}{'' if ratio >= target else ' (missed)'}"
        write(f"| {job} | {milliseconds(ours)} | {listed} | {ratio:,.2f} | {goal} |")
