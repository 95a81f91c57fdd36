"""Arrays on a device in every argument, and what is then copied to the host."""

import pickle

import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline

import discrim
from devices import counts_of, every_device
from discrim import LDA, BoxCox, Coder, GridSearch, KernelDA, NeighborsDA, Ranks, Stepwise
from discrim.runtime.arrays import to_host
from libraries import CuPy
from textbook import close, random_table

NORMAL, Y = random_table(0)
X, ROWS = np.exp(NORMAL / 8), np.arange(90)
CODED = np.column_stack([X[:, 0], ROWS % 4, ROWS % 7 // 3 / 2, X[:, 1]])
GROUPS, WEIGHTS = ROWS // 9, 1.0 + ROWS % 2
PRIORS, COSTS = [0.2, 0.3, 0.5], [[0.0, 2, 1], [1, 0, 1], [3, 1, 0]]


def columns(a, rows):
    return {name: a(column) for name, column in zip("abcd", rows.T, strict=True)}


def validated(a, model, cv, rows=X, **more):
    return discrim.cross_validate(model, a(rows), a(Y), cv, **more).posterior


def search(a):
    grid = GridSearch(LDA(), [{"shrinkage": a([0.1, 0.9])}], 2, "neg_log_loss")
    return grid.fit(a(X), a(Y), a(WEIGHTS), a(GROUPS)).cv_results_["mean_test_score"]


def study(a):
    data = columns(a, CODED) | {"y": a(Y), "w": a(WEIGHTS), "id": a(ROWS)}
    found = discrim.analyze(
        data, "y", None, a(PRIORS), costs=a(COSTS), weights="w", ids="id",
        ordered={"c": a([1, 0.5, 0])}, transform=BoxCox(shift=a([1.0, 2, 3, 4])),
    )  # fmt: skip
    return found.model.predict_proba(columns(a, CODED))


def stored(a):
    model = make_pipeline(BoxCox(shift=a([1.0] * 4)), NeighborsDA(priors=a(PRIORS), costs=a(COSTS)))
    return pickle.loads(pickle.dumps(model.fit(a(X), a(Y)))).predict(a(X))


# Each takes the function that makes arrays.
CALLS = {
    "groups": lambda a: validated(a, LDA(), 2, groups=a(GROUPS)),
    "groups in a holdout": lambda a: validated(a, LDA(), 0.3, groups=a(GROUPS)),
    "groups in a splitter": lambda a: validated(a, LDA(), GroupKFold(2), groups=a(GROUPS)),
    "splitter": lambda a: validated(a, LDA(), StratifiedShuffleSplit(1, random_state=0)),
    "splits": lambda a: validated(
        a, LDA(), [(a(ROWS[:60]), a(ROWS[60:])), (a(GROUPS > 2), a(GROUPS <= 2))]
    ),
    "grid": search,
    "grid in folds": lambda a: validated(a, GridSearch(LDA(), {}, 2), 2, groups=a(GROUPS)),
    "permutations": lambda a: (
        discrim.permutation_test(LDA(), a(X), a(Y), 2, 2, groups=a(GROUPS)).permuted
    ),
    "coder in folds": lambda a: validated(a, make_pipeline(Coder([1]), NeighborsDA()), 2, CODED),
    "chunks": lambda a: LDA().fit([(a(X[:50]), a(Y[:50])), (a(X[50:]), a(Y[50:]))]).coef_,
    "columns": lambda a: LDA().fit(columns(a, X) | {"y": a(Y), "w": a(WEIGHTS)}, "y", "w").coef_,
    "study": study,
    "pickle": stored,
    "cluster": lambda a: discrim.cluster(a(X), weights=a([1.0, 2, 0, 1])).partitions(a([0.2, 0.5])),
}


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@every_device
def test_same_answer_as_with_numpy(Device, call):
    close(to_host(call(Device().array)), call(np.array))


def restored(a):
    model = Stepwise(max_features=2).fit(X, Y)
    return model.inverse_transform(model.transform(a(X)))


def coded(a):
    model = Coder(a([1]), {2: a([1, 0.5, 0])}, nominal="indicators", levels={1: a([3.0, 2, 1, 0])})
    return model.fit(a(CODED), a(Y), a(WEIGHTS)).transform(a(CODED))


TRANSFORMS = {
    "box-cox": lambda a: BoxCox(shift=a([1.0] * 4), columns=a([0, 3])).fit_transform(a(X), a(Y)),
    "ranks": lambda a: Ranks().fit(a(CODED[20:50])).transform(a(CODED)),
    "ranks of a constant": lambda a: Ranks().fit(X[:1]).transform(a(X)),
    "coder": coded,
    "stepwise": lambda a: Stepwise(forced=a([1]), blocks={"b": a([2, 3])}).fit_transform(a(X), Y),
    "by error": lambda a: Stepwise(criterion="loo_error").fit_transform(a(X), a(Y), a(WEIGHTS)),
    "nothing selected": lambda a: Stepwise(p_enter=1e-200).fit_transform(a(X), Y),
    "restored": restored,
    "representatives": lambda a: discrim.cluster(X, of="variables").reduce(a(X), 2),
    "summaries": lambda a: discrim.cluster(X, of="variables").reduce(a(X), 2, "summary"),
}


@pytest.mark.filterwarnings("ignore:No variable met")
@pytest.mark.parametrize("call", TRANSFORMS.values(), ids=TRANSFORMS)
@every_device
def test_transformed_rows_are_beside_the_given_ones(Device, call):
    close(Device().host(call(Device().array)), call(np.array))


@pytest.mark.filterwarnings("ignore:In column 1, the fit did not see")
@pytest.mark.parametrize("model", [BoxCox(), Ranks(), Coder([1])])
@every_device
def test_bad_cells_in_transformations(Device, model):
    rows, bad = CODED + 1, (CODED + 1).astype("f4")
    bad[3, 0], bad[4, 1], bad[5, 1] = np.nan, np.nan, -9
    expected = model.set_params(missing="drop").fit(rows, Y).transform(bad)
    found = Device().host(model.transform(Device().array(bad)))
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, 1e-6)
    with pytest.raises(discrim.DiscrimError, match="row 3, column 0"):
        model.set_params(missing="raise").transform(Device().array(bad))


@every_device
def test_box_cox_names_a_value_that_is_not_positive(Device):
    with pytest.raises(discrim.DiscrimError, match="column 1 has 0 in row 0"):
        BoxCox().fit(X).transform(Device().array(CODED))


WIDE, WIDE_Y = random_table(0, 1000, 20)
WIDE = np.column_stack([np.exp(WIDE[:, 1:] / 8), 1 + np.arange(1000) % 4])
FEW = WIDE[::25], WIDE_Y[::25]


def refitted(X, y):
    with discrim.options(refit=True):
        discrim.cross_validate(LDA(), X, y, 2)


# How many times each copies X to the host. docs/gpu.md lists those that do.
COPIES = {
    "robust": (1, lambda X, y: LDA(robust=True).fit(X, y)),
    "stepwise by error": (
        1,
        lambda X, y: Stepwise(criterion="loo_error", max_features=3).fit(X, y),
    ),
    "fit of neighbours": (1, lambda X, y: NeighborsDA().fit(X, y)),
    "fit of kernels": (1, lambda X, y: KernelDA().fit(X, y)),
    "fit of box-cox": (1, lambda X, y: BoxCox().fit(X, y)),
    "fit of ranks": (1, lambda X, y: Ranks().fit(X, y)),
    "fit of coder": (1, lambda X, y: Coder([19]).fit(X, y)),
    "cluster": (1, lambda X, y: discrim.cluster(X)),
    "study": (1, lambda X, y: discrim.analyze({"y": y} | dict(enumerate(X.T)), "y")),
    "stepwise": (0, lambda X, y: Stepwise().fit_transform(X, y)),
    "refits": (0, refitted),
    "neighbours": (0, lambda X, y: NeighborsDA(1).fit(*FEW).predict(X)),
    "kernels": (0, lambda X, y: KernelDA().fit(*FEW).predict(X)),
    "box-cox": (0, lambda X, y: BoxCox().fit(WIDE).transform(X)),
    "ranks": (0, lambda X, y: Ranks().fit(WIDE).transform(X)),
    "coder": (0, lambda X, y: Coder([19]).fit(WIDE, WIDE_Y).transform(X)),
    "reduce": (0, lambda X, y: discrim.cluster(WIDE, of="variables").reduce(X, 3, "summary")),
}


@pytest.mark.emulator
@pytest.mark.parametrize(("copies", "call"), COPIES.values(), ids=COPIES)
def test_copies_to_the_host(copies, call):
    """Labels, scatters and results for each row add less than half of X."""
    rows, labels = CuPy().array(WIDE), CuPy().array(WIDE_Y)
    assert copies <= counts_of(lambda: call(rows, labels)).to_host / WIDE.nbytes < copies + 0.5
