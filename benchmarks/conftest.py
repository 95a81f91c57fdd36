"""The `race` fixture: time discrim beside its peers, compare the answers, and print the ratios."""

import statistics
import time
import zlib

import pytest

import machine
import page

RESULTS = {}
KEY = f"speed/{zlib.crc32(machine.description().encode())}"  # results wait here, in pytest's cache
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
def race(benchmark, request):
    """`race(job, ours, {name: peer}, agree)` alternates the runners and records their medians."""

    def run(job, ours, peers, agree, target=None, rounds=7, repeat=1, floor=None):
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
        medians = {name: float(statistics.median(values)) for name, values in times.items()}
        benchmark.extra_info.update(medians)
        seconds = benchmark.stats.stats.median / repeat
        result = {"job": job, "ours": seconds, "peers": medians, "target": target, "floor": floor}
        RESULTS[request.node.nodeid] = result
        kept = dict(request.config.cache.get(KEY, [])) | RESULTS
        request.config.cache.set(KEY, list(kept.items()))

    return run


def pytest_terminal_summary(terminalreporter, config):
    """A whole run writes the page. After one, a run of some jobs brings their rows up to date."""
    terminalreporter.write_line(f"\n{machine.description()}\n{page.table(RESULTS.values())}")
    if not config.option.keyword and config.args == ["benchmarks"]:
        config.cache.set(KEY, list(RESULTS.items()))
        config.cache.set(f"{KEY}-whole", True)
    if RESULTS and config.cache.get(f"{KEY}-whole", False):
        page.write(dict(config.cache.get(KEY, [])))
