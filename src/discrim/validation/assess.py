"""The measures of a classification that was made elsewhere."""

from typing import Any

import numpy as np

from ..data.labels import as_list, encode, places_in, sorted_classes
from ..normal.decision import priors_and_costs
from ..rows.row_values import check_weights, per_row
from ..rows.summation import class_sizes
from ..rows.table import Table, placeholder
from ..runtime.arrays import numerical, to_host
from ..runtime.errors import DiscrimError, Names
from .assessment import Assessment
from .tally import cross_table, log_loss_sum


@numerical
def assess(
    y: Any,
    predicted: Any,
    posterior: Any = None,
    *,
    sample_weight: Any = None,
    priors: Any = None,
    costs: Any = None,
    classes: Any = None,
) -> Assessment:
    """The measures of any classification, such as a model's on a test set.

    `posterior` has a column for each class, in sorted order. Give `classes` if some appear neither
    in `y` nor in `predicted`. Priors (by default the shares in `y`) and costs are as in `LDA`.
    """
    true, given = encode(y), encode(predicted)
    true.refuse_missing()
    groups = [true, given] if classes is None else [true, given, encode(classes)]
    every = sorted_classes([to_host(group.classes) for group in groups])
    codes, labels = (
        np.append(places_in(every, group.classes), -1)[to_host(group.codes).astype(int)]
        for group in (true, given)
    )
    n, k = len(codes), len(every)
    posterior = None if posterior is None else to_host(posterior)
    if len(labels) != n or (posterior is not None and posterior.shape != (n, k)):
        raise DiscrimError(f"For {n} labels, give {n} predictions and {n} x {k} posteriors.")
    if posterior is not None and ((posterior < 0) | (posterior > 1 + 1e-6)).any():
        raise DiscrimError("posterior must hold probabilities, from 0 to 1.")
    if classes is not None and (np.diff(to_host(groups[2].codes).astype(int)) < 0).any():
        raise DiscrimError("classes must be in sorted order, as the posterior's columns are.")
    weights = None if sample_weight is None else to_host(sample_weight)
    if weights is not None:
        weights = per_row("weights", weights, Table(placeholder((n, 1), float)))
        check_weights(weights)
    sizes = class_sizes(codes, weights, k)
    return Assessment.of(
        every,
        cross_table(codes, labels, weights, k),
        np.nan if posterior is None else log_loss_sum(np.log(posterior), codes, weights),
        labels,
        **priors_and_costs(priors, costs, sizes, Names(None, as_list(every)))._asdict(),
        sizes=sizes.sizes,
        rows=np.arange(n),
        codes=codes,
        weights=weights,
        posterior=posterior,
    )
