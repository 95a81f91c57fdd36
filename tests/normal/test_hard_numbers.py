"""Tables that strain the arithmetic or the rank policy, on every library and on both paths."""

import functools

import numpy as np
import pytest

import discrim
from discrim import Status
from textbook import base_table, close, exact_posterior, posterior

B, Y = base_table()
both_rules = pytest.mark.parametrize("quadratic", [False, True], ids=["linear", "quadratic"])


def reused(make):
    """Give the same function for the same settings, so that jit compiles it once for each shape."""
    made = {}

    @functools.wraps(make)
    def find(*arguments, **settings):
        return made.setdefault(repr((arguments, settings)), make(*arguments, **settings))

    return find


@reused
def fitter(quadratic=False, k=3, **settings):
    make = discrim.quadratic_rule if quadratic else discrim.linear_rule
    return lambda X, y: make(discrim.scatter(X, y, k, pooled=not quadratic), **settings)


@functools.cache
def posterior_of(fit):
    return lambda X, y: fit(X, y).posterior(X)


def fitted_posterior(library, X, y=Y, quadratic=False, **settings):
    return library.run(posterior_of(fitter(quadratic, y.max() + 1, **settings)), X, y)


@reused
def analyser(**settings):
    def analyse(X, y):
        axes = discrim.canonical(discrim.scatter(X, y, 3), **settings)
        return axes.rank, axes.shares, axes.transform(X)

    return analyse


def functions(library, X, y=Y, **settings):
    return library.run(analyser(**settings), X, y)


def accuracy(posteriors, y=Y):
    return round(np.mean(posteriors.argmax(axis=1) == y), 2)


def plus(column, X=B):
    return np.column_stack([X, column]).astype(X.dtype)


def centred_by_class():
    return B - np.array([B[Y == c].mean(axis=0) for c in range(3)])[Y]  # noqa: SIM300


@both_rules
@pytest.mark.parametrize(
    ("X", "tolerance"),
    [
        pytest.param(B + 1e9, 1e-6, id="huge offset"),
        pytest.param(B * [1e-12, 1e-4, 1e4, 1e12], 1e-9, id="mixed scales"),
        pytest.param(B * 1e-3, 1e-9, id="small units"),
        pytest.param(B * 1e-5, 1e-9, id="smaller units"),
        pytest.param(B * 1e140, 1e-9, id="vast units"),
        pytest.param((B * 1e20).astype("f4"), 1e-5, id="float32 squares overflow"),
        pytest.param((B * 1e-25).astype("f4"), 1e-5, id="float32 squares underflow"),
    ],
)
def test_units_and_origin(library, quadratic, X, tolerance):
    found = fitted_posterior(library, X, quadratic=quadratic)
    assert found.dtype == X.dtype
    close(found, posterior(B, Y, quadratic=quadratic), tolerance)


@both_rules
def test_float32_with_an_offset_and_many_rows(library, quadratic):
    X, y = base_table(150_000)
    X = (X + 1e4).astype("f4")
    expected = posterior(X, y, quadratic=quadratic)
    close(fitted_posterior(library, X, y, quadratic), expected, 1e-5)


@pytest.mark.parametrize("scale", [1e160, 1e-170])
def test_squares_out_of_range(library, scale):
    overflow_under_jit = scale > 1 and not library.eager
    status = Status.NOT_FINITE if overflow_under_jit else Status.OUT_OF_RANGE
    library.refuses(fitter(), B * [1, 1, scale, 1], Y, status=status, match="column 2.*escale")


def test_determinant_overflow(library):
    y = np.arange(800) % 2
    X = np.random.default_rng(0).normal(y[:, None], 30, (800, 200))
    close(fitted_posterior(library, X, y, quadratic=True), posterior(X, y, quadratic=True), 1e-8)


def with_one_hot():
    return plus(np.eye(3)[np.random.default_rng(1).integers(3, size=180)])


def as_shares():
    return np.exp(B) / np.exp(B).sum(axis=1, keepdims=True)


@both_rules
@pytest.mark.parametrize("X", [plus(B[:, 0] + B[:, 1]), with_one_hot(), as_shares()])
def test_redundant_column(library, quadratic, X):
    with library.warns(f"Dropped column {X.shape[1] - 1}: redundant"):
        found = fitted_posterior(library, X, quadratic=quadratic)
    close(found, posterior(X[:, :-1], Y, quadratic=quadratic))


@both_rules
def test_redundant_up_to_float32_rounding(library, quadratic):
    X = (B + 1000).astype("f4")
    with library.warns("Dropped column 4: redundant"):
        found = fitted_posterior(library, plus(X[:, 0] + X[:, 1], X), quadratic=quadratic)
    close(found, posterior(X, Y, quadratic=quadratic), 1e-5)


def test_near_collinear_with_signal(library):
    X = plus(B[:, 3] + 1e-6 * (np.random.default_rng(1).standard_normal(180) + 6 * Y))
    with library.warns("poorly conditioned: columns 3, 4"):
        found = fitted_posterior(library, X)
    assert accuracy(found) == 1
    close(found, exact_posterior(X, Y), 1e-2)


@pytest.mark.parametrize(
    "X",
    [
        pytest.param(B + np.linspace(0, 1e5, 180)[:, None], id="drift"),
        pytest.param(np.vstack([[999999] * 4, B[1:]]), id="placeholder row"),
    ],
)
def test_poor_conditioning(library, X):
    with library.warns("poorly conditioned"):
        found = fitted_posterior(library, X)
    assert accuracy(found) == 0.88
    close(found, exact_posterior(X, Y), 1e-4)


def test_drift_in_float32(library):
    X = (B + np.linspace(0, 1e4, 180)[:, None]).astype("f4")
    close(fitted_posterior(library, X), exact_posterior(X, Y), 5e-3)  # the rows' own rounding


@both_rules
@pytest.mark.parametrize(
    ("shift", "dtype", "tolerance"), [(1e5, "f8", 1e-9), (1e10, "f8", 1e-6), (1e5, "f4", 1e-4)]
)
def test_one_far_class(library, quadratic, shift, dtype, tolerance):
    X = (B + np.outer(Y == 2, [0, 0, shift, 0])).astype(dtype)
    found = fitted_posterior(library, X, quadratic=quadratic)
    close(found, posterior(X, Y, quadratic=True) if quadratic else exact_posterior(X, Y), tolerance)
    assert quadratic or accuracy(found) == 0.94


def test_one_far_class_leaves_two_functions(library):
    assert functions(library, B + np.outer(Y == 2, [0, 0, 1e5, 0]))[0] == 2


@both_rules
@pytest.mark.parametrize("value", [0.1, 0.0, -1e30])
def test_constant_column(library, quadratic, value):
    rows = np.random.default_rng(0).permutation(180)[:140]
    X, y = B[rows], Y[rows]
    with library.warns("Dropped column 0: constant"):
        found = fitted_posterior(library, np.column_stack([[value] * 140, X]), y, quadratic)
    close(found, posterior(X, y, quadratic=quadratic))


@both_rules
@pytest.mark.parametrize("column", [Y, 0.1 * Y + 0.1, B[:, 3] + Y], ids=["y", "0.1y", "hidden"])
def test_perfect_separator(library, quadratic, column):
    match = 'separated perfectly by column 4.*shrinkage="auto"'
    library.refuses(fitter(quadratic), plus(column), Y, status=Status.SEPARATOR, match=match)
    assert accuracy(fitted_posterior(library, plus(column), Y, quadratic, shrinkage="auto")) >= 0.95


@both_rules
@pytest.mark.parametrize(("x", "y"), [([2, 2, 5, 5], [0, 0, 1, 1]), ([2, 5], [0, 1])])
def test_no_spread_within_classes(library, quadratic, x, y):
    X, y = np.array(x, float)[:, None], np.array(y)
    library.refuses(fitter(quadratic, 2), X, y, status=Status.NO_SPREAD, match="no spread within")
    assert accuracy(fitted_posterior(library, X, y, quadratic, shrinkage="auto"), y) == 1


def test_no_spread_at_all(library):
    fit = fitter(shrinkage="auto")
    library.refuses(fit, B * 0 + 7, Y, status=Status.NO_SPREAD, match="every column is constant")


@both_rules
def test_more_columns_than_rows(library, quadratic):
    X, y = plus(np.random.default_rng(1).standard_normal((180, 96)))[:30], Y[:30]
    match = '30 rows in 3 classes support at most 27 columns, and there are 100.*shrinkage="auto"'
    library.refuses(fitter(quadratic), X, y, status=Status.TOO_FEW_ROWS, match=match)
    assert accuracy(fitted_posterior(library, X, y, quadratic, shrinkage="auto"), y) == 1


def with_new_class(rows):
    return np.vstack([B, B[:rows] + 5]), np.r_[Y, [3] * rows]


def test_singleton_class_fits_a_linear_rule(library):
    X, y = with_new_class(1)
    close(fitted_posterior(library, X, y), posterior(X, y))


@pytest.mark.parametrize("rows", [1, 3, 4])
def test_class_too_small_for_a_quadratic_rule(library, rows):
    X, y = with_new_class(rows)
    match = f"class 3 is singular: it has only {rows} samples? for 4 columns"
    library.refuses(fitter(True, 4), X, y, status=Status.SINGULAR_CLASS, match=match)
    for remedy in {"shrinkage": "auto"}, {"shrinkage": 0.5}, {"pooling": 0.5}:
        assert (fitted_posterior(library, X, y, True, **remedy)[-rows:, 3] > 0.99).all()


@pytest.mark.parametrize(
    ("values", "cause"), [(0.0, "column 3 is constant in it"), (B[:, 0], "column 3 is a linear")]
)
def test_column_degenerate_in_one_class(library, values, cause):
    X = plus(np.where(Y == 1, values, B[:, 3]), B[:, :3])
    library.refuses(fitter(True), X, Y, status=Status.SINGULAR_CLASS, match=f"class 1 .*{cause}")


def test_collinear_class_means(library):
    with library.warns("span only 1 of 2"):
        rank, shares, scores = functions(library, centred_by_class() + np.outer(Y, [1, 2, 0, 0]))
    assert rank == 1
    close(shares, [1, 0])
    assert scores[:, 0].std() > 1
    assert not scores[:, 1].any()


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("offset", [0, 100])
def test_equal_class_means(library, dtype, offset):
    X = (centred_by_class() + offset).astype(dtype)
    with library.warns("means are equal"):
        rank, shares, scores = functions(library, X)
    assert rank == 0
    assert not shares.any()
    assert not scores.any()
    close(fitted_posterior(library, X), np.full((180, 3), 1 / 3), 1e-5)


@both_rules
def test_zero_prior(library, quadratic):
    def analyse(X, y):
        rule = fitter(quadratic, priors=[0.5, 0.5, 0])(X, y)
        return rule.posterior(X), rule.log_posterior(X), rule.classify(X)

    found, logs, labels = library.run(analyse, B, Y)
    close(found, posterior(B, Y, quadratic=quadratic, priors=[0.5, 0.5, 0]))
    assert (found[:, 2] == 0).all()
    assert (logs[:, 2] == -np.inf).all()
    assert set(labels) == {0, 1}


def test_priors_stay_out_of_the_covariance(library):
    X = B * np.where(np.outer(Y == 0, [1, 0, 0, 0]), 3, 1)
    priors = [0.8, 0.1, 0.1]
    close(fitted_posterior(library, X, priors=priors), posterior(X, Y, priors=priors))


def test_log_posteriors_do_not_underflow(library):
    def logs(X, y, row):
        fit = fitter(k=y.max() + 1, divisor="n")
        return library.run(lambda X, y, row: fit(X, y).log_posterior(row), X, y, [row])[0]

    assert logs(B, Y, [1000.0, 0, 0, 0]).round().tolist() == [0, -2574, -2649]
    assert logs(B[Y < 2], Y[Y < 2], [0.0, 25, 0, 0]).round(1).tolist() == [-53.5, 0]


@both_rules
def test_first_class_wins_a_tie(library, quadratic):
    X, y, rows = [[-2.0], [-1], [1], [2]], [0, 0, 1, 1], [[0.0], [5e-7], [-5e-7]]
    found = library.run(lambda X, y, rows: fitter(quadratic, 2)(X, y).classify(rows), X, y, rows)
    assert found.tolist() == [0, 1, 0]


def test_rows_sorted_by_far_apart_classes(library):
    order = np.argsort(Y, kind="stable")
    X, y = (B + 1e8 * Y[:, None])[order], Y[order]
    found = library.run(lambda X, y: discrim.scatter(X, y, 3).within, X, y)
    close(found / 177, centred_by_class().T @ centred_by_class() / 177, 1e-7)
    assert accuracy(fitted_posterior(library, X, y), y) == 1


@both_rules
@pytest.mark.parametrize("shrinkage", [0.1, "auto"])
def test_shrinkage_ignores_units(library, quadratic, shrinkage):
    scaled = fitted_posterior(library, B * [1, 1, 1, 1000], Y, quadratic, shrinkage=shrinkage)
    close(scaled, fitted_posterior(library, B, Y, quadratic, shrinkage=shrinkage))
    assert abs(scaled - posterior(B, Y, quadratic=quadratic)).max() > 1e-3  # and it is applied


def test_shares_under_shrinkage(library):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 8)) @ rng.standard_normal((8, 8)) + Y[:30, None]
    _, shares, _ = functions(library, X, Y[:30], shrinkage="auto")
    assert (shares > 0).all()
    close(shares.sum(), 1)


def test_scores_do_not_follow_the_labels(library):
    X, y = B[:15], Y[:15]
    scores = functions(library, X, y)[2]
    close(functions(library, X, (y + 1) % 3)[2], scores)
    close(scores.mean(axis=0), [0, 0])


@pytest.mark.parametrize("code", [-1, 3, 2**32])
def test_code_out_of_range(library, code):
    y = np.where(np.arange(180) == 7, code, Y)
    library.refuses(fitter(), B, y, status=Status.BAD_CODE, match=f"Row 7 has class code {code}")


def weighted_fit(X, y, w):
    return discrim.linear_rule(discrim.scatter(X, y, 3, w))


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_bad_weight(library, weight):
    weights = np.where(np.arange(180) == 7, weight, 1.0)
    library.refuses(weighted_fit, B, Y, weights, status=Status.BAD_WEIGHT, match="row 7 has")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_bad_cell(library, value):
    X = B.copy()
    X[17, 2] = value
    library.refuses(fitter(), X, Y, status=Status.NOT_FINITE, match="row 17, column 2")


@functools.cache
def fitter_of_priors(quadratic):
    return lambda X, y, priors: fitter.__wrapped__(quadratic, priors=priors)(X, y)


@pytest.mark.parametrize("priors", [[1.0, 1, 2], [0.6, 0.6, -0.2], [np.nan, 0.5, 0.5]])
@both_rules
def test_bad_priors(library, quadratic, priors):
    fit = fitter_of_priors(quadratic)
    library.refuses(fit, B, Y, priors, status=Status.BAD_PARAMETER, match="priors must")


def test_one_class(library):
    library.refuses(fitter(), B, Y * 0, status=Status.TOO_FEW_CLASSES, match="only one class")


@both_rules
def test_empty_class(library, quadratic):
    def analyse(X, y):
        rule = fitter(quadratic, 4, priors="equal")(X, y)
        return rule.posterior(X), rule.mahalanobis(X), rule.nearest(X)

    found, distances, nearest = library.run(analyse, B + 100, Y + 1)
    close(found[:, 1:], posterior(B, Y, quadratic=quadratic))
    assert (found[:, 0] == 0).all()
    assert (distances[:, 0] == np.inf).all()
    assert set(nearest) == {1, 2, 3}


RARE = (np.arange(180) % 60 == 2) | (np.arange(180) < 2)


@both_rules
@pytest.mark.parametrize(
    "X",
    [
        pytest.param(plus(4e6 + RARE).astype("f4"), id="rare step on a large level"),
        pytest.param(plus(20240100 + 2 * (np.arange(180) % 4)).astype("f4"), id="dates"),
        pytest.param(plus(2020 + np.arange(180) % 5).astype("f2"), id="float16 years"),
    ],
)
def test_coarsely_stored_column_that_varies_is_kept(library, quadratic, X):
    if type(library).__name__ == "Strict":
        X = X.astype("f4")  # the standard has no float16
    close(fitted_posterior(library, X, Y, quadratic), posterior(X, Y, None, quadratic), 1e-4)
    assert functions(library, X)[0] == 2


@pytest.mark.parametrize("weight", [1e-46, 1e-200])
def test_tiny_weights_on_float32_rows(library, weight):
    def analyse(X, y, w):
        return discrim.quadratic_rule(discrim.scatter(X, y, 3, w), "equal").posterior(X)

    found = library.run(analyse, B.astype("f4"), Y, np.where(Y == 1, weight, 1.0))
    close(found, posterior(B, Y, quadratic=True), 1e-5)


@both_rules
def test_automatic_shrinkage_fits_a_faint_separator_in_float32(library, quadratic):
    X, y = base_table(30_000)
    X = (plus(0.01 * y, X) + 1e4).astype("f4")
    assert accuracy(fitted_posterior(library, X, y, quadratic, shrinkage="auto"), y) == 1
