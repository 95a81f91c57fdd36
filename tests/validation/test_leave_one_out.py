"""Leave-one-out against refits, and against R."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import discrim
from cases import agree, every_case, load
from discrim import LDA, QDA, DiscrimError, DiscrimWarning, leave_one_out
from discrim.runtime.errors import quietly
from textbook import base_table, close, posterior, random_table

X, Y = random_table(0, 60)
B, BY = (values[:30] for values in base_table())
both_models = pytest.mark.parametrize("Model", [LDA, QDA])


def refits(model, X, y, weights=None, rows=None, one_copy=True):
    """Posteriors and labels from a fit without each row; NaN and -1 where there is none."""
    weights = np.ones(len(y)) if weights is None else weights
    held = clone(model).set_params(priors=clone(model).fit(X, y, weights).priors_)
    posteriors, labels = [], []
    for i in range(len(y)) if rows is None else rows:
        left = weights * 1.0
        left[i] = max(left[i] - 1, 0) if one_copy else 0
        try:
            with quietly():
                held.fit(X, y, left)
        except DiscrimError:
            posteriors.append(np.full(y.max() + 1, np.nan))
            labels.append(-1)
        else:
            posteriors.append(held.predict_proba(X[i : i + 1])[0])
            labels.append(held.predict(X[i : i + 1])[0])
    return np.array(posteriors), np.array(labels)


@both_models
def test_equals_textbook_refits(engine, Model):
    expected = [
        posterior(np.delete(B, i, 0), np.delete(BY, i), B[[i]], Model is QDA, [1, 1, 1])[0]
        for i in range(30)
    ]
    result = leave_one_out(Model(), B, BY)
    close(result.posterior, expected)
    close(result.log_loss, -np.log(np.array(expected)[range(30), BY]).mean())


MODELS = [
    LDA(divisor="n", priors=[0.2, 0.3, 0.5]),
    LDA(costs=[[0, 1, 9], [4, 0, 1], [1, 2, 0]]),
    LDA(shrinkage=0.3),
    LDA(shrinkage=1.0),
    LDA(shrinkage=0.3, shrinkage_target="identity"),
    LDA(n_functions=1),
    LDA(n_functions=1, shrinkage=0.2),
    LDA(decision="nearest"),
    QDA(divisor="n"),
    QDA(decision="nearest"),
    QDA(pooling=0.4),
    QDA(shrinkage=0.3),
    QDA(shrinkage=0.2, pooling=0.5, shrinkage_target="identity"),
    QDA(shrinkage=0.2, pooling=0.5, divisor="n"),
]
RANDOM = np.random.default_rng(0).random(60)
WEIGHTS = {
    "none": None,
    "whole": np.arange(60) % 4,
    "fractional": 0.5 + 2 * RANDOM,
    "summing to 1": RANDOM / RANDOM.sum(),
}


RESCALED = X * [1e-3, 1, 1, 50] + 100


@functools.cache
def refits_for_both_engines(model, kind):
    with discrim.options(engine="portable"):
        return refits(model, RESCALED, Y, WEIGHTS[kind], one_copy=kind in ("none", "whole"))


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("kind", WEIGHTS)
def test_equals_refits(engine, model, kind):
    rows, weights = RESCALED, WEIGHTS[kind]
    expected, labels = refits_for_both_engines(model, kind)
    result = leave_one_out(model, rows, Y, weights)
    close(result.posterior, expected)
    assert (result.predicted == labels).all()
    close(result.accuracy, np.average(labels == Y, weights=weights))


@pytest.mark.parametrize(
    "model", [LDA(), QDA(), LDA(shrinkage=0.4), QDA(shrinkage=0.4, pooling=0.2)], ids=repr
)
@pytest.mark.parametrize("n", [3000, 40_000])
def test_many_rows_equal_refits(model, n):
    rows, y = random_table(1, n, 12, 4)
    rows[5] *= 30
    sample = [0, 5, 77, n - 1]
    close(leave_one_out(model, rows, y).posterior[sample], refits(model, rows, y, rows=sample)[0])


def test_automatic_intensity_is_held():
    rows = np.c_[B, np.random.default_rng(1).standard_normal((30, 96))]
    gamma = LDA(shrinkage="auto").fit(rows, BY).shrinkage_
    expected, _ = refits(LDA(shrinkage=gamma), rows, BY)
    close(leave_one_out(LDA(shrinkage="auto"), rows, BY).posterior, expected)
    with pytest.raises(DiscrimError, match="Too few rows"):
        leave_one_out(LDA(), rows, BY)


@both_models
def test_whole_weights_are_repeated_rows(engine, Model):
    rows = np.repeat(np.arange(60), WEIGHTS["whole"])
    weighted = leave_one_out(Model(), X, Y, WEIGHTS["whole"])
    repeated = leave_one_out(Model(), X[rows], Y[rows])
    close(weighted.confusion, repeated.confusion)
    close(weighted.chance().z, repeated.chance().z)


@every_case
@pytest.mark.parametrize("kind", ["proportional", "equal"])
@both_models
def test_reference(engine, name, kind, Model):
    case, family = load(name), Model.__name__.lower()
    model = Model(priors="equal" if kind == "equal" else None)
    if case.computed[family] is None:
        with pytest.raises(DiscrimError, match="singular"):
            leave_one_out(model, case.X, case.labels)
        return
    result = leave_one_out(model, case.X, case.labels)
    chance = result.chance()
    found = {
        "posterior": result.posterior[case.rows],
        "predicted": np.searchsorted(case.groups, result.predicted),
        "confusion": result.confusion,
        "hit_rate": result.accuracy,
        "error_rate": result.error_rate,
        "chance.expected": chance.expected,
        "chance.z": chance.z,
        "chance.p": chance.p,
        "chance.improvement": 100 * chance.improvement,
    }
    known = case.computed[family][kind]["loo"]
    agree(
        case, {f"{family}.{kind}.loo.{k}": v for k, v in found.items() if k.split(".")[0] in known}
    )


@pytest.mark.parametrize("model", [LDA(), QDA(), LDA(shrinkage=0.1), QDA(pooling=0.5)], ids=repr)
@pytest.mark.parametrize("value", [100, 1e9])
def test_outlier(engine, model, value):
    rows = B.copy()
    rows[0] = value, 0, 0, 0
    result = leave_one_out(model, rows, BY)
    close(result.posterior, refits(model, rows, BY)[0])
    assert isinstance(model, QDA) or result.posterior[0, 0] == 1


@pytest.mark.parametrize(
    "model", [LDA(), LDA(shrinkage=0.2), LDA(shrinkage=0.2, shrinkage_target="identity")], ids=repr
)
def test_column_that_is_not_zero_in_one_row(engine, model):
    rows = np.c_[B, np.arange(30) == 7]
    close(leave_one_out(model, rows, BY).posterior, refits(model, rows, BY)[0])


def test_singular_folds_are_flagged(engine):
    keep = (BY < 2) | (np.arange(30) < 15)  # class 2 has p + 1 rows
    rows, y = B[keep], BY[keep]
    with pytest.warns(DiscrimWarning, match="5 rows have no answer"):
        result = leave_one_out(QDA(), rows, y)
    expected, labels = refits(QDA(), rows, y)
    assert (np.isnan(result.predicted) == (y == 2)).all()
    assert np.isnan(result.posterior[y == 2]).all()
    close(result.posterior[y < 2], expected[y < 2])
    assert result.unclassified.tolist() == [0, 0, 5]
    close(result.accuracy, np.mean(labels == y))


@pytest.mark.parametrize("model", [LDA(), LDA(shrinkage=0.5), QDA(shrinkage=0.5)], ids=repr)
def test_row_alone_in_its_class(engine, model):
    rows, y = np.vstack([B, B[:1] + 5]), np.r_[BY, 3]
    with pytest.warns(DiscrimWarning, match="no rows of class 3"):
        result = leave_one_out(model, rows, y)
    close(result.posterior, refits(model, rows, y)[0])
    assert result.posterior[30, 3] == result.hit_rates[3] == 0


def test_incomplete_rows(engine):
    rows = X.copy()
    rows[4, 2] = np.nan
    with pytest.raises(DiscrimError, match="row 4, column 2"):
        leave_one_out(LDA(), rows, Y)
    result = leave_one_out(LDA(missing="drop"), rows, Y)
    expected, _ = refits(LDA(), np.delete(X, 4, 0), np.delete(Y, 4))
    close(np.delete(result.posterior, 4, 0), expected)
    assert result.counts.sum() == 59
    assert np.isnan(result.predicted[4])


@both_models
def test_chunks(engine, Model):
    order = np.argsort(-Y)
    rows, y = X[order], Y[order]
    rows[50, 0] = 1e7  # needs a refit, from a third pass
    labels = np.array(["a", "bb", "c"])[y]
    chunks = [
        (pd.DataFrame(rows[part]), labels[part]) for part in np.split(np.arange(60), [9, 9, 33])
    ]
    for source in chunks, lambda: iter(chunks):
        close(leave_one_out(Model(), source).posterior, refits(Model(), rows, y)[0])
    with pytest.raises(DiscrimError, match="more than once"):
        leave_one_out(Model(), iter(chunks))


def test_summary_of_a_memory_map_takes_little_memory(tmp_path):
    rows, y = random_table(0, 2_000_000, 5)
    np.save(tmp_path / "X.npy", rows.astype("f4"))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    with discrim.options(threads=2):
        full = leave_one_out(LDA(), mapped, y)
        tracemalloc.start()
        try:
            summary = leave_one_out(LDA(), mapped, y, keep_rows=False)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 32e6 < full.posterior.nbytes
    assert summary.posterior is None
    close(summary.confusion, pd.crosstab(y, full.predicted).to_numpy())


@pytest.mark.parametrize("quadratic", [False, True])
def test_closed_form_on_every_library(library, quadratic):
    def left_out(X, y):
        return discrim.left_out_posterior(discrim.scatter(X, y, 3), X, y, quadratic=quadratic)

    close(library.run(left_out, X, Y), refits(QDA() if quadratic else LDA(), X, Y)[0])


@pytest.mark.parametrize("model", [LDA(), QDA(shrinkage=0.2)], ids=repr)
def test_tables_of_every_library(library, model):
    rows = X.copy()
    rows[3, 0] = 1e6
    result = leave_one_out(model, library.array(rows), library.array(Y))
    close(result.posterior, refits(model, rows, Y)[0])
