"""A seeded raw table, and its preparation written out with pandas."""

import numpy as np
import pandas as pd


def applicants(n=1500, seed=0, classes=("bad", "good")):
    """The gaps of `income` are tied to the group, and those of `debt` are not."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, len(classes), n)

    def with_gaps(values, share):
        return pd.Series(values).mask(rng.random(n) < share)

    def categories(names, shares):
        by_class = [rng.choice(names, n, p=np.roll(shares, c)) for c in range(len(classes))]
        return np.choose(codes, by_class).astype(object)

    job = categories(["fixed", "freelance", "partime"], [0.5, 0.3, 0.2])
    job = np.where(rng.random(n) < 0.04, rng.choice([f"rare {i}" for i in range(12)], n), job)
    home = categories(["owner", "rent"], [0.6, 0.4])
    home[:3] = "boat", None, "boat"
    frame = {
        "age": rng.normal(40 + 4 * codes, 10),
        "job": with_gaps(job, 0.06),
        "income": with_gaps(rng.lognormal(4 + 0.3 * codes, 0.5), np.where(codes, 0.04, 0.3)),
        "home": home,
        "debt": with_gaps(rng.normal(1e6 - codes, 3), 0.05),
        "phone": rng.random(n) < 0.5 + 0.1 * codes,
    }
    return pd.DataFrame(frame), np.array(list(classes))[codes]


def by_hand(fitted, new):
    """What `Prepare` should make of `new`, after a fit to at least 1,000 `applicants`."""
    jobs, homes = fitted["job"].value_counts(), fitted["home"].value_counts()
    job = new["job"].where(new["job"].isin(jobs.index[jobs >= 20]) | new["job"].isna(), "(other)")
    rent = homes["rent"] / (homes["rent"] + homes["owner"])
    levels = [*sorted(jobs.index[jobs >= 20][1:]), "(other)", "(missing)"]
    columns = {
        "age": new["age"].fillna(fitted["age"].mean()),
        **{f"job={level}": job.fillna("(missing)") == level for level in levels},
        "income": new["income"].fillna(fitted["income"].mean()),
        "income=(missing)": new["income"].isna(),
        "home=rent": new["home"].map({"owner": 0.0, "rent": 1.0}).fillna(rent),
        "debt": new["debt"].fillna(fitted["debt"].mean()),
        "phone": new["phone"].astype(float).fillna(fitted["phone"].mean()),
    }
    return pd.DataFrame(columns).astype(float)
