"""Tables and labels as users bring them, on both paths."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

import discrim
from discrim import LDA, QDA, DiscrimError
from textbook import base_table, close, posterior

pytestmark = pytest.mark.usefixtures("engine")
both_models = pytest.mark.parametrize("Model", [LDA, QDA])

B, Y = base_table()
TEXT = np.array(["a", "b", "c"])[Y]
COLUMNS = {f"x{j}": B[:, j] for j in range(4)}
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
every_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


def unaligned(X):
    packed = np.zeros(len(X), [("flag", "u1"), ("x", X.dtype, X.shape[1])])
    packed["x"] = X
    return packed["x"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": unaligned,
    "long double": lambda X: X.astype(np.longdouble),
    "objects": lambda X: X.astype(object),
    "masked, with no mask": np.ma.masked_array,
}


@both_models
@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_layout(Model, layout):
    X = LAYOUTS[layout](B.copy())
    X.flags.writeable = False
    close(Model().fit(X, Y).predict_proba(X), posterior(B, Y, quadratic=Model is QDA))
    assert (X == B).all()


@both_models
@pytest.mark.parametrize(
    "X",
    [
        (B * 25).astype("i1"),
        (B * 25 + 100).astype("u1"),
        (B * 3e8).astype("i4"),
        (B * 1e15).astype("i8"),
        B > 0.5,
        B.astype("f2"),
    ],
    ids=lambda X: X.dtype.name,
)
def test_numeric_types(Model, X):
    found = Model().fit(X, Y).predict_proba(X)
    assert found.dtype == ("f4" if X.dtype == "f2" else "f8")
    close(found, posterior(X, Y, quadratic=Model is QDA), 1e-5 if X.dtype == "f2" else 1e-9)


@every_frame
@both_models
def test_frames_of_mixed_types(frame, Model):
    columns = {"a": B[:, 0], "b": B[:, 1].astype("f4"), "c": (B[:, 2] * 9).astype("i2")}
    columns["d"] = B[:, 3] > 0
    model = Model().fit(frame(columns), TEXT)
    expected = posterior(np.column_stack(list(columns.values())), Y, quadratic=Model is QDA)
    close(model.predict_proba(frame(columns)), expected)
    assert model.feature_names_in_.tolist() == list("abcd")


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(B),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
        pd.DataFrame(COLUMNS).astype(object),
        pd.DataFrame(COLUMNS).map(decimal.Decimal),
        pl.concat([pl.DataFrame(COLUMNS)[i : i + 50] for i in range(0, 180, 50)], rechunk=False),
        pl.DataFrame(COLUMNS).cast(pl.Decimal(30, 20)),
        pa.concat_tables(pa.table(COLUMNS).slice(*cut) for cut in [(0, 7), (7, 0), (7, 173)]),
        pa.record_batch(COLUMNS),
        B.tolist(),
    ],
)
def test_other_containers(X):
    close(LDA().fit(X, Y).predict_proba(X), posterior(B, Y))


@every_frame
def test_float32_column_keeps_its_rounding_in_a_float64_frame(frame):
    a, b = (B[:, :2] + 1000).astype("f4").T
    with pytest.warns(discrim.DiscrimWarning, match="Dropped column 'sum': redundant"):
        model = LDA().fit(frame({"a": a, "b": b, "c": B[:, 2], "sum": a + b}), Y)
    assert model.support_.tolist() == [True, True, True, False]


@every_frame
def test_text_column_is_named(frame):
    with pytest.raises(DiscrimError, match="Column 'town' holds"):
        LDA().fit(frame(COLUMNS | {"town": TEXT.tolist()}), Y)


@every_frame
@pytest.mark.parametrize("cells", [B[:, 0], Y, B[:, 0] > 0], ids=["float", "int", "bool"])
def test_null_in_a_frame(frame, cells):
    cells = cells.tolist()
    cells[5] = None
    with pytest.raises(DiscrimError, match=r"\(NaN\) in row 5, column 'gap'"):
        LDA().fit(frame(COLUMNS | {"gap": cells}), Y)


@pytest.mark.parametrize("dtype", ["Float64", "Int64", "boolean", "int64[pyarrow]"])
def test_null_in_a_nullable_column(dtype):
    gap = pd.array([1, 0, None] * 60, dtype=dtype)
    with pytest.raises(DiscrimError, match=r"\(NaN\) in row 2, column 'gap'"):
        LDA().fit(pd.DataFrame(COLUMNS | {"gap": gap}), Y)


@pytest.mark.parametrize("names", [list("abcd"), range(4), [("x", j) for j in range(4)]])
def test_reordered_columns(names):
    frame = pd.DataFrame(B, columns=names)
    with pytest.raises(DiscrimError, match="same order"):
        LDA().fit(frame, Y).predict(frame.iloc[:, ::-1])


METHODS = ["predict", "predict_proba", "predict_log_proba", "decision_function", "typicality"]


@both_models
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "inf")])
def test_bad_cell_at_scoring(Model, method, value, word):
    X = B.copy()
    X[171, 3] = value
    with pytest.raises(DiscrimError, match=f"{word}.* row 171, column 3"):
        getattr(Model().fit(B, Y), method)(X)


def test_bad_cell_in_a_dropped_column_still_counts():
    with pytest.warns(discrim.DiscrimWarning, match="constant"):
        model = LDA().fit(np.c_[B, Y * 0], Y)
    with pytest.raises(DiscrimError, match="row 0, column 4"):
        model.predict([[0, 0, 0, 0, np.nan]])


def test_scores_that_overflow_give_no_label():
    with pytest.raises(DiscrimError, match="row 1 is out of range"):
        QDA().fit(B, Y).predict([[0, 0, 0, 0], [1e200, 0, 0, 0]])


def test_masked_cell_is_missing():
    X = B.copy()
    X[4, 1] = -9999
    X = np.ma.masked_equal(X, -9999)
    for use in lambda: LDA().fit(X, Y), lambda: LDA().fit(B, Y).predict(X):
        with pytest.raises(DiscrimError, match=r"missing value .* row 4, column 1"):
            use()


@both_models
def test_dropping_incomplete_rows(Model):
    X, y, weights = B.copy(), TEXT.astype(object), np.arange(180) % 2 + 1
    X[[3, 9], [0, 2]], y[20] = np.nan, None
    kept = np.repeat(np.arange(180), weights * ~np.isin(np.arange(180), [3, 9, 20]))
    model = Model(missing="drop").fit(X, y, weights)
    assert model.n_incomplete_ == 3
    found, labels = model.predict_proba(X), model.predict(X)
    assert np.flatnonzero(np.isnan(found).all(axis=1)).tolist() == [3, 9]
    assert [row for row, label in enumerate(labels) if label is None] == [3, 9]
    close(model.score(X, y), np.delete(labels == TEXT, [3, 9, 20]).mean())
    close(found[10:], posterior(B[kept], Y[kept], B[10:], Model is QDA))


@pytest.mark.parametrize(
    ("X", "error", "match"),
    [
        (B[:, 0], DiscrimError, "Reshape"),
        (B[:-1], DiscrimError, "179 rows, but y has 180"),
        (B + 1j, DiscrimError, "Complex"),
        (B[:, :0], DiscrimError, "0 feature"),
        (np.where(np.arange(180)[:, None] == 6, "n/a", B.astype(str)), DiscrimError, "row 6.*n/a"),
        (B.astype("m8[s]"), DiscrimError, "timedelta"),
        (scipy.sparse.csr_array(B), TypeError, "Sparse"),
        (type("OtherLazyFrame", (), {"collect": None})(), TypeError, "collect"),
    ],
)
def test_unusable_table(X, error, match):
    with pytest.raises(error, match=match):
        LDA().fit(X, Y)


def test_oversize_model_is_refused_before_any_work():
    with pytest.raises(DiscrimError, match=r"100,000 columns would take 74\.5 GiB"):
        LDA().fit(np.broadcast_to(0.0, (180, 100_000)), Y)


def test_no_rows_to_score():
    model = LDA().fit(B, TEXT)
    assert model.predict_proba(B[:0]).shape == (0, 3)
    assert model.predict(B[:0]).dtype == TEXT.dtype


DAYS = [datetime.date(2020, 1, 1 + code) for code in Y]
LABELS = {
    "bool": (Y == 1, "bool"),
    "int8": ((Y * 100 - 100).astype("i1"), "int8"),
    "from one": ((Y + 1).astype("u1"), "uint8"),
    "uint64": (Y.astype("u8") + np.uint64(2**63), "uint64"),
    "huge integers": ([2**63 - 1 + int(code) for code in Y], "object"),
    "gaps": (Y * 2**32, "int64"),
    "float32": (Y.astype("f4"), "float32"),
    "signed zero": (np.where(np.arange(180) % 2, Y * 1.0, -(Y * -1.0 + 0.0)), "float64"),
    "text": (TEXT, "<U1"),
    "bytes": (TEXT.astype("S"), "S1"),
    "variable text": (TEXT.astype("T"), "object"),
    "Cyrillic objects": (np.array([f"класс {code}" for code in Y], object), "object"),
    "datetime": (np.array(DAYS, "M8[D]"), "M8[D]"),
    "dates": (DAYS, "object"),
    "list": (TEXT.tolist(), "<U1"),
    "pandas text": (pd.Series(TEXT), "object"),
    "pandas boolean": (pd.Series(Y == 1, dtype="boolean"), "bool"),
    "pandas Int64": (pd.Series(2**60 + Y, dtype="Int64"), "int64"),
    "pandas array": (pd.array(2**60 + Y, dtype="Int64"), "int64"),
    "pandas unused level": (pd.Series(pd.Categorical(TEXT, list("dcba"))), "object"),
    "bare categorical": (pd.Categorical(Y * 5, [15, 10, 5, 0]), "int64"),
    "polars text": (pl.Series(TEXT), "<U1"),
    "polars integers": (pl.Series(2**60 + Y), "int64"),
    "polars bool": (pl.Series(Y == 1), "bool"),
    "polars categorical": (pl.Series(TEXT).cast(pl.Categorical), "<U1"),
    "polars enum": (pl.Series(TEXT).cast(pl.Enum(list("dcba"))), "<U1"),
    "polars dates": (pl.Series(DAYS), "M8[D]"),
    "arrow text": (pa.chunked_array([TEXT[:50], TEXT[50:]]), "object"),
    "arrow dictionary": (pa.chunked_array([pa.array(TEXT).dictionary_encode()]), "object"),
    "arrow array": (pa.array(TEXT), "object"),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_come_back_as_they_went_in(kind):
    y, dtype = LABELS[kind]
    values = y.to_pylist() if hasattr(y, "to_pylist") else np.array(list(y), object).tolist()
    classes = sorted(set(values))
    codes = np.array([classes.index(value) for value in values])
    model = LDA().fit(B, y)
    assert model.classes_.tolist() == classes
    assert model.predict(B).dtype == dtype
    assert model.predict(B).tolist() == [classes[c] for c in posterior(B, codes).argmax(axis=1)]


def gaps(labels, hole):
    return [hole if row % 30 == 4 else label for row, label in enumerate(labels.tolist())]


@pytest.mark.parametrize(
    "y",
    [
        gaps(TEXT, np.nan),
        gaps(TEXT, None),
        gaps(TEXT, pd.NA),
        gaps(Y, np.nan),
        np.array(gaps(Y, np.nan)),
        np.array(gaps(TEXT, None)),
        np.array(gaps(Y, None), "M8[D]"),
        np.ma.masked_equal(gaps(Y, 9), 9),
        pd.Series(gaps(TEXT, None)),
        pd.Series(gaps(Y, None), dtype="Int64"),
        pd.Series(gaps(TEXT, None), dtype="category"),
        pl.Series(gaps(TEXT, None)),
        pl.Series(gaps(Y, None)),
        pl.Series(gaps(Y * 1.0, np.nan)),
        pa.chunked_array([gaps(TEXT, None)]),
    ],
)
def test_missing_labels_are_counted(y):
    with pytest.raises(DiscrimError, match=r"6 missing labels .* row 4"):
        LDA().fit(B, y)


@pytest.mark.parametrize(
    "y", [[1, "1", 2] * 60, np.array([1, "1", 2] * 60, object), pd.Series([1, True, 2] * 60)]
)
def test_mixed_labels(y):
    with pytest.raises(DiscrimError, match="mixed types"):
        LDA().fit(B, y)


def test_measurements_are_not_labels():
    with pytest.raises(DiscrimError, match="continuous"):
        LDA().fit(B, B[:, 0])


@pytest.mark.parametrize("rare", [7, 1, -3])
@pytest.mark.parametrize("as_text", [False, True])
def test_class_with_one_row_in_a_long_column(rare, as_text):
    y = np.arange(600_000) % 2 * 2
    y[-2] = rare
    labels = y.astype("U2") if as_text else y
    model = LDA().fit(np.random.default_rng(0).normal(y)[:, None], labels)
    classes, counts = np.unique(labels, return_counts=True)
    assert model.classes_.tolist() == classes.tolist()
    assert model.scatter_.rows.tolist() == counts.tolist()


def test_thousands_of_classes():
    y = np.repeat(np.arange(3000) * 7, 2)
    X = y[:, None] + np.tile([[-1.0], [1.0]], (3000, 1))
    assert (LDA().fit(X, y).predict(X) == y).all()


@pytest.mark.filterwarnings("ignore:A column-vector")
def test_column_of_labels_gets_the_same_checks():
    with pytest.raises(DiscrimError, match="6 missing labels"):
        LDA().fit(B, [[label] for label in gaps(TEXT, np.nan)])
    with pytest.raises(DiscrimError, match="mixed types"):
        LDA().fit(B, [[1], ["1"], [2]] * 60)


def test_masked_weight_is_missing():
    with pytest.raises(DiscrimError, match="weights has a missing value in row 1"):
        LDA().fit(B, Y, np.ma.masked_equal(Y, 1))


def test_pandas_na_among_objects():
    X = B.astype(object)
    X[8, 1] = pd.NA
    with pytest.raises(DiscrimError, match=r"\(NaN\) in row 8, column 1"):
        LDA().fit(X, Y)


def test_times_name_their_priors():
    y = np.array(DAYS, "M8[ns]")
    model = LDA(priors=dict(zip(y[:3], [0.2, 0.3, 0.5], strict=True))).fit(B, y)
    close(model.priors_, [0.2, 0.3, 0.5])


def test_chunks_with_large_ids_of_two_types():
    y = 2**60 + Y
    model = LDA().partial_fit(B[:90], y[:90]).partial_fit(B[90:], y[90:].astype("u8"))
    assert model.classes_.tolist() == y[:3].tolist()
    close(model.partial_fit(B[:0], y[:0]).predict_proba(B), posterior(B, Y))


def test_names_are_taken_from_the_first_chunk_that_has_them():
    frame = pd.DataFrame(COLUMNS)
    with pytest.raises(DiscrimError, match="same order"):
        LDA().partial_fit(B, Y).partial_fit(frame, Y).partial_fit(frame.iloc[:, ::-1], Y)


@pytest.mark.parametrize("chosen", [[0, 2], [3, 2, 1], [0, 1, 3]])
def test_columns_of_one_pandas_block(chosen):
    frame = pd.DataFrame(B).assign(g=Y)
    found = discrim.analyze(frame, "g", chosen).tables["posteriors"].values
    close(found, posterior(B[:, chosen], Y))
