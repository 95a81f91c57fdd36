"""Dask collections, on threads and on a cluster of worker processes."""

import itertools
import os
import pickle
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import discrim
from discrim import LDA, QDA, DiscrimError, Stepwise
from textbook import close, posterior, random_table

X, CODES = random_table(0, 200)
X, CODES = X[np.argsort(CODES)], np.sort(CODES)  # so that most partitions lack a class
Y = np.array(["a", "bb", "c"])[CODES]
SIZES = (0, 30, 1, 0, 49, 20, 20, 20, 20, 20, 20, 0)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(g=Y)


def as_array(X=X, y=Y):
    return da.from_array(X, (SIZES, 3)), da.from_array(y, 70)


def as_frame(frame=FRAME):
    ends = np.cumsum([0, *SIZES])
    pieces = [dask.delayed(frame.iloc[a:b]) for a, b in itertools.pairwise(ends)]
    return dd.from_delayed(pieces, meta=frame[:0]), "g"


both_kinds = pytest.mark.parametrize("kind", [as_array, as_frame])


@pytest.fixture(scope="module")
def client():
    """The workers have no nanny: closing a cluster whose nanny restarts a worker can hang."""
    settings = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**settings) as cluster,
        Client(cluster.scheduler_address, set_as_default=False) as c,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--host", "127.0.0.1"]
        patience = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "10s"}  # with a killed worker
        workers = [subprocess.Popen(command, env=os.environ | patience) for _ in range(2)]
        try:
            c.wait_for_workers(2, timeout=120)
            yield c
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@both_kinds
@pytest.mark.parametrize("Model", [LDA, QDA])
def test_fit_and_lazy_scoring(kind, Model):
    rows, y = kind()
    model = Model().fit(rows, y)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        found, labels = model.predict_proba(rows), model.predict(rows)
    expected = posterior(X, Y, quadratic=Model is QDA)
    close(found.compute(), expected)
    assert list(labels.compute()) == list(np.unique(Y)[expected.argmax(axis=1)])
    assert model.score(rows, y) == model.score(X, Y)
    if Model is LDA:
        close(model.transform(rows).compute(), model.transform(X))


@both_kinds
@pytest.mark.parametrize(
    "estimator", [LDA(), QDA(pooling=0.5), make_pipeline(Stepwise(), LDA())], ids=range(3)
)
@pytest.mark.parametrize("cv", ["loo", 5, KFold(3, shuffle=True, random_state=0)], ids=str)
def test_validation(kind, estimator, cv):
    found, expected = (discrim.cross_validate(estimator, *x, cv) for x in (kind(), (X, Y)))
    close(found.posterior, expected.posterior)
    assert (found.confusion == expected.confusion).all()
    assert (found.codes == expected.codes).all()


def test_gaps_weights_and_a_partition_with_no_label():
    frame = FRAME.assign(w=np.arange(200) % 3, g=np.where(np.arange(200) == 30, None, Y))
    frame.loc[99, "b"] = np.nan
    rows, _ = as_frame(frame)
    with pytest.raises(DiscrimError, match=r"row (0 of partition 2|19 of partition 5)"):
        LDA().fit(rows, "g", "w")
    model, local = LDA(missing="drop"), (frame[list("abcd")], frame["g"], frame["w"])
    for cv in "loo", 4:
        found = discrim.cross_validate(model, rows, "g", cv, "w")
        expected = discrim.cross_validate(model, *local[:2], cv, local[2])
        assert (found.confusion == expected.confusion).all()
    assert model.fit(rows, "g", "w").n_incomplete_ == 2
    assert model.predict(rows).compute().isna().to_numpy().nonzero()[0].tolist() == [99]


def test_unknown_sizes_and_misaligned_labels():
    rows, _ = as_frame()
    close(LDA().fit(rows[list("abcd")].values, rows["g"]).predict_proba(X), posterior(X, Y))
    with pytest.raises(DiscrimError, match="partitions of X"):
        LDA().fit(rows[list("abcd")], rows["g"].repartition(npartitions=2))


def test_only_a_scatter_and_a_bounded_sample_leave_a_partition():
    from dask.callbacks import Callback

    sizes, (X, y) = [], random_table(0, 100_000)

    def weigh(key, result, *_):
        if type(result) is tuple and hasattr(result[0], "scatter"):
            summary, sample = result
            sizes.append(len(pickle.dumps(summary)))
            assert sum(len(piece.rows) for piece in sample.pieces) <= 2048

    with Callback(posttask=weigh):
        model = LDA().fit(da.from_array(X, (10_000, 4)), y)
    assert len(sizes) == 10 + 2 + 1  # the partitions, and two levels of merging
    assert max(sizes) < 1.5 * len(pickle.dumps(model.scatter_))


def test_on_a_cluster(client):
    with dask.config.set(scheduler=client):
        rows, y = as_array()
        close(QDA().fit(rows, y).predict_proba(rows).compute(), posterior(X, Y, quadratic=True))
        for cv in "loo", 3:
            found = discrim.cross_validate(LDA(), *as_frame(), cv)
            close(found.posterior, discrim.cross_validate(LDA(), X, Y, cv).posterior)
        for criterion in "wilks", "loo_error":
            search = Stepwise(criterion=criterion)
            assert list(search.fit(rows, y).selected_) == list(search.fit(X, Y).selected_)


def test_killed_worker_changes_nothing(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id == (6, 0) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    rows, y = da.from_array(X, (SIZES, 4)), Y
    with dask.config.set(scheduler=client):
        calm, troubled = (QDA().fit(x, y) for x in (rows, rows.map_blocks(die_once, meta=X[:0])))
    assert (tmp_path / "died").exists()
    assert (troubled.predict_proba(X) == calm.predict_proba(X)).all()


def test_columns_of_a_parquet_folder(tmp_path):
    dd.from_pandas(FRAME.assign(**{f"z{j}": 0.0 for j in range(9)}), 12).to_parquet(tmp_path)
    rows = dd.read_parquet(tmp_path)
    close(LDA().fit(rows[list("abcd")], rows["g"]).predict_proba(X), posterior(X, Y))
    close(discrim.analyze(rows, "g", list("abcd")).model.predict_proba(X), posterior(X, Y))
