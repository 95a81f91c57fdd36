"""What the training summary and the check in scoring cost, and `drift` beside pandas."""

from unittest import mock

import numpy as np
import pytest
from pyarrow import csv, parquet

import discrim
from discrim.data.sources import Source
from discrim.monitoring.file_check import FileCheck
from shapes import close
from test_raw_tables import NUMBERS, TEXTS, ours, raw_table


@pytest.mark.parametrize(("n", "p"), [(200, 5), (1000, 50), (10_000, 50), (1_000_000, 50)])
def test_cost_of_the_summary(race, n, p):
    rng = np.random.default_rng(0)
    X, y, repeat = rng.normal(size=(n, p)), rng.integers(3, size=n), max(100_000 // n, 1)

    def fits():
        return [discrim.LDA().fit(X, y) for _ in range(repeat)][-1].means_

    def without():
        with mock.patch.object(Source, "sample", lambda _: None):  # noqa: PT008 (a Mock is slow)
            return fits()

    job = f"fit of {n:,} x {p} that keeps a summary, {repeat} in a row"
    race(job, fits, {"ours with none": without}, close(0), target=0.97, rounds=15)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_cost_of_the_check(race, suffix, tmp_path):
    write, path = (
        csv.write_csv if suffix == "csv" else parquet.write_table,
        tmp_path / f"t.{suffix}",
    )
    write(raw_table(1_000_000), path)
    model = ours().fit(raw_table(1_000_000).slice(0, 100_000).to_pandas(), "g")

    def score():
        return discrim.score_file(model, path, tmp_path / f"out.{suffix}")

    def without():
        with mock.patch.object(FileCheck, "add", lambda *_: None):  # noqa: PT008 (a Mock is slow)
            return score()

    job = f"score 1,000,000 raw rows of {suffix}, with the check"
    race(job, score, {"ours with none": without}, close(0), target=0.95)


def test_drift(race):
    training, new = raw_table(100_000, 1).to_pandas(), raw_table(2_000_000).to_pandas()
    model = ours().fit(training, "g")
    deciles = training[NUMBERS].quantile(np.linspace(0.1, 0.9, 9))
    new["x3"] += 1

    def shares(frame, name):
        column = frame[name]
        if name in NUMBERS:
            column = column * 0 + np.digitize(column, deciles[name])
        return column.value_counts(normalize=True, dropna=False)

    def by_hand():
        pairs = {name: (shares(training, name), shares(new, name)) for name in NUMBERS + TEXTS}
        return [name for name, (a, b) in pairs.items() if ((a - b) * np.log(a / b)).sum() > 0.1]

    job, peers = "drift of 2,000,000 raw rows", {"pandas, for the columns alone": by_hand}
    race(job, lambda: discrim.drift(model, new).shifted, peers, np.testing.assert_equal)
