"""The settings that turn a scatter into a rule."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, NamedTuple

Divisor = Literal["df", "n"]
Target = Literal["diagonal", "identity"]


class RuleSpec(NamedTuple):
    """The parameters of `linear_rule` if `pooled`, and otherwise those of `quadratic_rule`."""

    pooled: bool = True
    priors: Any = None
    costs: Any = None
    shrinkage: Any = None
    pooling: Any = 0.0
    n_functions: int | None = None
    shrinkage_target: Target = "diagonal"
    divisor: Divisor = "df"

    @classmethod
    def of(cls, pooled: bool, settings: Mapping[str, Any]) -> "RuleSpec":
        """From the settings of `LDA` or `QDA`. Those that are not given take their defaults."""
        return cls(pooled, **{name: settings[name] for name in cls._fields[1:] if name in settings})

    @property
    def is_unshrunk(self) -> bool:
        return self.shrinkage is None or (isinstance(self.shrinkage, Real) and self.shrinkage == 0)


PLAIN_LDA = RuleSpec()
