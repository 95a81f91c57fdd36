"""A seeded raw table, and Shapley values by their definition."""

import itertools
import math

import numpy as np
import pandas as pd


def customers(n=900, classes=("bad", "good"), seed=0):
    """`income` has gaps that tell something, `age` has gaps that do not, and `home` rare levels."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(len(classes), size=n)
    jobs = np.array(["fixed", "freelance", "partime"])
    X = pd.DataFrame(
        {
            "income": np.exp(rng.normal(4 + 0.4 * codes, 0.4 + 0.1 * codes)),
            "job": jobs[(rng.random(n) ** (1 + codes) * 3).astype(int)],
            "age": rng.normal(40 - 3 * codes, 6),
            "home": rng.choice(["owner", "rent", *"abcdefgh"], n, p=[0.5, 0.4, *[0.0125] * 8]),
            "phone": rng.random(n) < 0.3 + 0.2 * codes,
        }
    )
    X["age"] += X["income"] / 20
    X.loc[rng.random(n) < np.where(codes == 0, 0.3, 0.08), "income"] = np.nan
    X.loc[rng.random(n) < 0.05, "age"] = np.nan
    X.loc[rng.random(n) < 0.1, "job"] = None
    return X, np.array(classes)[codes]


def shapley_values(payoff, players):
    """`payoff(subset)` has a value for each row. Every subset is tried."""
    sizes = range(len(players) + 1)
    subsets = [frozenset(x) for size in sizes for x in itertools.combinations(players, size)]
    payoffs = {subset: payoff(subset) for subset in subsets}

    def value(player):
        return sum(
            (payoffs[others | {player}] - payoffs[others])
            / (len(players) * math.comb(len(players) - 1, len(others)))
            for others in subsets
            if player not in others
        )

    return np.column_stack(list(map(value, players)))


def brute_force(model, training, X, target, against):
    """Of the log odds of these class codes, with the absent columns at their training mean."""
    head, final = model[:-1], model[-1]
    owners = [name.partition("=")[0] for name in head.get_feature_names_out()]
    rows, mean = np.asarray(head.transform(X)), np.asarray(head.transform(training)).mean(axis=0)

    def log_odds(present):
        mixed = np.where([owner in present for owner in owners], rows, mean)
        logs, each = final.predict_log_proba(mixed), np.arange(len(X))
        return logs[each, target] - logs[each, against]

    return shapley_values(log_odds, list(X.columns)), log_odds(())
