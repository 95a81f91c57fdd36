"""The whole study beside scikit-learn's bare fit."""

import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA

import discrim
from shapes import same_labels, shape


def test_tables(race):
    X, y = shape("A")
    frame = pd.DataFrame(X).add_prefix("x").assign(group=y)
    size = len(discrim.analyze(frame, "group").to_html().encode())
    assert size < 3e6
    race(
        f"every table of a study of A (report: {size / 1e6:.1f} MB)",
        lambda: discrim.analyze(frame, "group"),
        {"scikit-learn lsqr fit": lambda: TheirLDA("lsqr").fit(X, y)},
        lambda ours, theirs: same_labels(ours.tables["casewise"]["predicted"], theirs.predict(X)),
        1,
        rounds=5,
    )
