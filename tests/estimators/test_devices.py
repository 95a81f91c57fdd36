"""Estimators on each array library, and models that go from one to another."""

import array_api_strict
import numpy as np
import pytest

import discrim
from discrim import LDA, QDA, DiscrimError
from textbook import base_table, close, posterior, random_table

X, Y = random_table(0)
TEXT = np.array(["a", "b", "c"])[Y]
both_models = pytest.mark.parametrize("Model", [LDA, QDA])


@both_models
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-5)])
def test_same_library_and_precision_out_as_in(library, Model, dtype, tolerance):
    rows, expected = library.array(X.astype(dtype)), posterior(X, Y, quadratic=Model is QDA)
    model = Model().fit(rows, library.array(Y * 3 + 1), library.array(np.ones(90)))
    close(library.host(model.predict_proba(rows)), expected, tolerance)
    assert library.host(model.predict(rows)).tolist() == (expected.argmax(axis=1) * 3 + 1).tolist()
    assert library.host(model.classes_).tolist() == [1, 4, 7]
    methods = ["predict_proba", "predict_log_proba", "decision_function", "mahalanobis"]
    for method in methods + ["typicality"] + ["transform"] * (Model is LDA):
        assert library.host(getattr(model, method)(rows)).dtype == dtype


def test_labels_that_a_device_cannot_hold(library):
    rows = library.array(X)
    expected = np.array(["a", "b", "c"])[posterior(X, Y).argmax(axis=1)]
    assert LDA().fit(rows, TEXT).predict(rows).tolist() == expected.tolist()


def test_boolean_labels(library):
    rows = library.array(X)
    labels = library.host(LDA().fit(rows, library.array(Y == 1)).predict(rows))
    assert labels.dtype == bool
    assert (labels == posterior(X, Y == 1).argmax(axis=1)).all()


@both_models
def test_fitted_on_one_library_scores_on_another(library, Model):
    rows, expected = library.array(X), posterior(X, Y, quadratic=Model is QDA)
    close(Model().fit(rows, Y).predict_proba(X), expected)
    model = Model().fit(X, Y)
    close(library.host(model.predict_proba(rows)), expected)
    resident = discrim.move(model.rule_, rows)
    close(library.host(resident.priors), np.bincount(Y) / 90)
    close(library.host(resident.posterior(rows)), expected)


def test_chunks_and_incomplete_rows(library):
    holed = X.copy()
    holed[0, 1] = np.nan
    model = QDA(missing="drop")
    for rows in Y == 2, Y < 2:
        model.partial_fit(library.array(holed[rows]), library.array(Y[rows]))
    found = library.host(model.predict_proba(library.array(holed)))
    assert np.isnan(found[0]).all()
    close(found[1:], posterior(X[1:], Y[1:], quadratic=True))


def test_bad_row_raises_in_an_estimator(library):
    holed = X.copy()
    holed[5, 1] = np.inf
    with pytest.raises(DiscrimError, match="row 5, column 1"):
        LDA().fit(X, Y).predict(library.array(holed))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("costs", [None, 1 - np.eye(3)])
def test_bad_row_never_gets_a_class(library, value, costs):
    holed, rule = X.copy(), discrim.linear_rule(discrim.scatter(X, Y), costs=costs)
    holed[5, 1] = value
    if isinstance(library.array(X), np.ndarray):
        with pytest.raises(DiscrimError, match="row 5, column 1"):
            rule.classify(holed)
        return
    found, labels = library.run(lambda X: (rule.posterior(X), rule.classify(X)), holed)
    assert np.isnan(found[5]).all()
    assert np.flatnonzero(labels == -1).tolist() == [5]


def test_wide_classes(library):
    rows, y = random_table(0, 3001, 25, 4)
    found = library.run(
        lambda X, y: discrim.quadratic_rule(discrim.scatter(X, y, 4)).posterior(X), rows, y
    )
    close(found, posterior(rows, y, quadratic=True))


def test_mixed_devices_are_refused():
    here, there = (array_api_strict.Device(name) for name in ("device1", "device2"))
    rows, codes = (
        array_api_strict.asarray(X, device=here),
        array_api_strict.asarray(Y, device=there),
    )
    with pytest.raises(DiscrimError, match="on one device"):
        LDA().fit(rows, codes)


def test_device_without_float64():
    rows, y = base_table(30_000)
    rows = (rows + 1e4).astype("f4")
    on_device = array_api_strict.asarray(rows, device=array_api_strict.Device("no_float64"))
    for fitted_to in rows, on_device:
        found = LDA().fit(fitted_to, y).predict_proba(on_device)
        close(
            np.asarray(found.to_device(array_api_strict.Device("CPU_DEVICE"))),
            posterior(rows, y),
            1e-4,
        )


@both_models
def test_scoring_never_waits_for_the_device(Model):
    """A `meta` tensor has no values, so any look at one, or copy to the host, raises."""
    torch = pytest.importorskip("torch")
    rows = torch.empty((7, 4), device="meta")
    for table in X, X + np.outer(Y == 2, [0, 0, 1e5, 0]):
        rule = discrim.move(Model(costs=1 - np.eye(3)).fit(table, Y).rule_, rows)
        for method in "posterior", "log_posterior", "classify", "mahalanobis", "typicality":
            result = getattr(rule, method)(rows)
            assert (result.device.type, len(result)) == ("meta", 7)


def test_torch_gradient_of_the_fisher_criterion():
    torch = pytest.importorskip("torch")
    rows, codes = torch.tensor(X[:20], requires_grad=True), torch.tensor(Y[:20])
    assert torch.autograd.gradcheck(
        lambda X: discrim.fisher_criterion(discrim.scatter(X, codes, 3)), rows, fast_mode=True
    )


def test_torch_gradient_of_scores_with_absent_classes():
    torch = pytest.importorskip("torch")
    rows, codes = torch.tensor(X[:20], requires_grad=True), torch.tensor(Y[:20])
    assert torch.autograd.gradcheck(
        lambda X: discrim.canonical(discrim.scatter(X, codes, 5)).transform(X), rows, fast_mode=True
    )


def test_torch_autocast_does_not_reach_our_products():
    torch = pytest.importorskip("torch")
    rows = torch.tensor(X, dtype=torch.float32)
    with torch.autocast("cpu"):
        close(QDA().fit(rows, Y).predict_proba(rows), posterior(X, Y, quadratic=True), 1e-5)


def test_wide_bfloat16_features_keep_their_functions():
    torch = pytest.importorskip("torch")
    rows, y = random_table(0, 3000, 256)
    rows, labels = torch.tensor(rows).bfloat16(), y.astype("u2")
    model = LDA().fit(rows, labels)
    close(model.eigenvalues_, LDA().fit(rows.double().numpy(), y).eigenvalues_)
    assert set(model.predict(rows).tolist()) == {0, 1, 2}


@pytest.mark.emulator
@both_models
def test_fitted_on_one_gpu_works_under_another(Model, tmp_path):
    import cupy

    def fitted(rows):
        return Model(costs=1 - np.eye(3)).fit(rows(X), rows(Y + 1))

    with cupy.cuda.Device(1):
        model = fitted(cupy.asarray)
    expected = fitted(np.asarray)
    methods = ["predict", "predict_proba", "decision_function", "mahalanobis", "typicality"]
    for method in methods + ["transform"] * (Model is LDA):
        close(getattr(model, method)(X), wanted := getattr(expected, method)(X))
        found = getattr(model, method)(cupy.asarray(X))
        assert found.device.id == 0
        close(found.get(), wanted)
    assert model.score(X, Y + 1) == expected.score(X, Y + 1)
    discrim.save(model, tmp_path / "model")
    close(discrim.load(tmp_path / "model").predict_proba(X), expected.predict_proba(X))
    assert "CASE" in discrim.to_sql(model, "t", columns=list("abcd"))
    close(discrim.move(model.rule_, cupy.empty(0)).posterior(X), expected.predict_proba(X))
    close(
        model.partial_fit(X, Y + 1).predict_proba(X),
        expected.partial_fit(X, Y + 1).predict_proba(X),
    )
