"""What `Coder` and `Prepare` share."""

from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from ..fitted.columnwise import ExpandingFit
from .base import Estimator


class Expanding[E: ExpandingFit](OneToOneFeatureMixin, TransformerMixin, Estimator[E]):
    """A transformer that reads text, and may make several columns of one."""

    @property
    def blocks_(self) -> dict[Any, list[int]]:
        fitted, inputs = self.fitted_, self.fitted_.inputs()
        blocks = {x: np.flatnonzero(inputs == j).tolist() for j, x in enumerate(fitted.input_names)}
        return {name: outputs for name, outputs in blocks.items() if len(outputs) > 1}

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The columns keep their names, and an indicator is named `column=category`."""
        names = super().get_feature_names_out(input_features)
        return np.array(self.fitted_.output_names(names), object)
