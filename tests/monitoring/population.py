"""A raw table with the kinds of column that real ones have."""

import numpy as np
import pandas as pd


def customers(seed, n):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.3
    income = rng.lognormal(5 + 0.8 * y, 0.7)
    columns = {
        "age": rng.normal(40 + 3 * y, 10).round(),
        "income": np.where(rng.random(n) < 0.05 + 0.1 * y, np.nan, income),
        "debt": np.where(rng.random(n) < 0.04, rng.lognormal(7, 1, n), 0),
        "children": rng.poisson(1 + 0.3 * y),
        "owner": (rng.random(n) < 0.3).astype(int),
        "region": rng.choice(["east", "west", "north", "south"], n, p=[0.5, 0.3, 0.17, 0.03]),
        "shop": [f"s{number}" for number in rng.zipf(1.4, n) % 700],
    }
    return pd.DataFrame(columns), y
