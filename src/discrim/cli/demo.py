"""Two worked examples: a small real table, and a large simulated one."""

import time
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from ..data.load_bordeaux import load_bordeaux
from ..estimators.lda import LDA
from ..runtime.arrays import Flags
from ..study.analyze import analyze

WEATHER_OF_1958 = [[3000, 1100, 20, 300]]
LETTER, MARGIN = 1.5, 30.0  # what a letter costs, and what a sale earns
BUYERS = 0.03


def bordeaux(report: str) -> None:
    wines = load_bordeaux()
    model = LDA().fit(wines.X, wines.y)
    functions = model.canonical_
    print(f"Bordeaux vintages, {wines.ids[0]} to {wines.ids[-1]}: quality from the weather\n")
    print(f"{'':14}{'raw':>24}{'standardized':>24}")
    print(f"{'function':14}" + f"{1:12}{2:12}" * 2)
    for j, name in enumerate(wines.columns):
        print(f"{name:14}{_cells(functions.coefficients[j])}{_cells(functions.standardized[j], 3)}")
    print(f"{'constant':14}{_cells(functions.constants)}")
    print(f"{'eigenvalue':14}{_cells(functions.eigenvalues)}")

    first, second = model.transform(WEATHER_OF_1958)[0]
    chances = zip(model.classes_, model.predict_proba(WEATHER_OF_1958)[0], strict=True)
    print(f"\n1958 scores ({first:.5f}, {second:.5f}): {model.predict(WEATHER_OF_1958)[0]}")
    print("posteriors: " + ", ".join(f"{label} {chance:.3f}" for label, chance in chances))

    columns = dict(zip(wines.columns, wines.X.T, strict=True))
    study = analyze(columns | {"quality": wines.y, "year": wines.ids}, "quality", ids="year")
    study.to_html(report, title="Bordeaux vintages: quality from the weather")
    print(f"\nThe whole study, with its plots, is in {report}")


def _cells(values: Iterable[float], digits: int = 5) -> str:
    return "".join(f"{value:12.{digits}f}" for value in values)


def mail_order(rows: int) -> None:
    print(f"\nMail order: {rows:,} simulated customers, 10 columns, {BUYERS:.0%} buyers\n")
    X, bought = _customers(rows, seed=1)
    model = LDA(costs={False: {True: LETTER}, True: {False: MARGIN - LETTER}})
    print("Loading the kernels (the first run compiles them)...", flush=True)
    model.fit(X[:100_000], bought[:100_000]).predict(X[:100_000])
    _timed("fit", rows, lambda: model.fit(X, bought))

    X, bought = _customers(rows, seed=2)  # next season's, which the rule has not seen
    _timed("posteriors", rows, lambda: model.predict_proba(X))
    mailed = _timed("decisions", rows, lambda: model.predict(X))
    print(
        f"\nA letter costs {LETTER:.2f} and a sale earns {MARGIN:.2f}, so write when "
        f"P(buy) > {LETTER / MARGIN:.2f}.\nThat is {mailed.mean():.1%} of new customers, and it "
        f"reaches {mailed[bought].mean():.1%} of the buyers.\n"
        f"Profit: {MARGIN * (mailed & bought).sum() - LETTER * mailed.sum():,.0f}, against "
        f"{MARGIN * bought.sum() - LETTER * rows:,.0f} from writing to all."
    )


def _customers(rows: int, seed: int) -> tuple[NDArray[np.float32], Flags]:
    rng = np.random.default_rng(seed)
    bought = rng.random(rows) < BUYERS
    X = rng.standard_normal((rows, 10), np.float32)
    X[bought] += np.linspace(0.9, 0.0, 10, dtype=np.float32)
    return X, bought


def _timed[T](job: str, rows: int, work: Callable[[], T]) -> T:
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    print(f"{job:12}{seconds * 1e3:8.1f} ms {rows / seconds:15,.0f} rows per second")
    return result
