"""Contributions and reasons, beside the same by hand from scikit-learn's pipeline."""

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet

import discrim
from shapes import close, same_labels
from test_raw_tables import NUMBERS, TEXTS, ours, raw_table, theirs

ROWS = 2_000_000
COLUMNS = np.array([*NUMBERS, *TEXTS])


@pytest.fixture(scope="module")
def fitted():
    """The table, our model, and a function that gives contributions from scikit-learn's."""
    X = raw_table(ROWS).to_pandas()
    y = X.pop("g")
    encoder, lda = theirs().fit(X, y)
    sources = [name.split("_")[2] for name in encoder.get_feature_names_out()]
    slopes, mean = lda.coef_.T * np.equal.outer(sources, COLUMNS), lda.priors_ @ lda.means_

    def by_hand(rows):
        matrix = encoder.transform(rows)
        return (matrix - mean) @ slopes, lda.predict_proba(matrix)

    return X, ours().fit(X, y), by_hand


def test_contributions(race, fitted):
    X, model, by_hand = fitted
    peers = {"scikit-learn and NumPy": lambda: by_hand(X)[0]}
    job = f"`explain`, {ROWS:,} raw rows"
    race(job, lambda: discrim.explain(model, X).values, peers, close(1e-6), rounds=5)


def test_reasons(race, fitted, tmp_path):
    _, model, by_hand = fitted
    parquet.write_table(raw_table(ROWS), source := tmp_path / "t.parquet")

    def score(name, reasons):
        discrim.score_file(model, source, tmp_path / name, reasons=reasons)
        return tmp_path / name

    def with_pandas():
        """Its reasons are only the names of the columns."""
        values, posterior = by_hand(pd.read_parquet(source))
        codes = posterior.argmax(axis=1)
        leading = np.argsort(values * (1 - 2 * codes[:, None]), axis=1)[:, :3]
        scored = pd.DataFrame(posterior, columns=["p_bad", "p_good"])
        scored["predicted"] = pd.Categorical.from_codes(codes, model.classes_)
        for i, columns in enumerate(leading.T, 1):
            scored[f"reason_{i}"] = pd.Categorical.from_codes(columns, COLUMNS)
        scored.to_parquet(tmp_path / "theirs.parquet")
        return tmp_path / "theirs.parquet"

    def agree(*paths):
        found, expected = (pd.read_parquet(path)[:50_000] for path in paths)
        close(1e-6)(found["p_bad"], expected["p_bad"])
        if "reason_1" in expected:
            same_labels(found["reason_1"].str.split().str[0], expected["reason_1"])

    peers = {
        "pandas and scikit-learn": with_pandas,
        "ours with no reasons": lambda: score("plain.parquet", 0),
    }
    job = f"`score_file` with 3 reasons, Parquet of {ROWS:,} raw rows"
    race(job, lambda: score("ours.parquet", 3), peers, agree, rounds=5)
