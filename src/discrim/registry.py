"""Every kind of estimator, so that model files, the study and the command can find it by name.

Classes are given by their import paths, because `discrim --help` and `discrim score` must start
without loading scikit-learn.
"""

from pkgutil import resolve_name
from typing import Any, NamedTuple


class Kind(NamedTuple):
    estimator: str  # as "module:Class"
    record: str  # its `Fitted` class
    rule: str | None = None  # what `analyze` and the command call a classifier

    @property
    def name(self) -> str:
        return self.estimator.rpartition(":")[2]

    def estimator_class(self) -> Any:
        return resolve_name(self.estimator)

    def record_class(self) -> Any:
        return resolve_name(self.record)


KINDS = [
    Kind("discrim.estimators.lda:LDA", "discrim.fitted.normal:LinearFit", "linear"),
    Kind("discrim.estimators.qda:QDA", "discrim.fitted.normal:QuadraticFit", "quadratic"),
    Kind("discrim.estimators.neighbors:NeighborsDA", "discrim.fitted.density:NeighborsFit",
         "neighbors"),
    Kind("discrim.estimators.kernel:KernelDA", "discrim.fitted.density:KernelFit", "kernel"),
    Kind("discrim.estimators.stepwise:Stepwise", "discrim.fitted.selection:SelectionFit"),
    Kind("discrim.estimators.box_cox:BoxCox", "discrim.fitted.monotone:BoxCoxFit"),
    Kind("discrim.estimators.ranks:Ranks", "discrim.fitted.monotone:RanksFit"),
    Kind("discrim.estimators.coder:Coder", "discrim.fitted.coder:CoderFit"),
    Kind("discrim.estimators.prepare:Prepare", "discrim.fitted.prepare:PrepareFit"),
]  # fmt: skip


def rules() -> dict[str, Kind]:
    return {kind.rule: kind for kind in KINDS if kind.rule}


def kind_named(name: str) -> Kind:
    return {kind.name: kind for kind in KINDS}[name]


def kind_of(cls: type) -> Kind | None:
    """The kind whose estimator or record is exactly this class, and not a base of it."""
    path = f"{cls.__module__}:{cls.__name__}"
    return next((kind for kind in KINDS if path in (kind.estimator, kind.record)), None)


def behaves_as(model: Any, base: type) -> bool:
    """Whether it is of that class, or of a subclass that fits and predicts in the same way."""
    own = (name for cls in type(model).__mro__ if not issubclass(base, cls) for name in vars(cls))
    return isinstance(model, base) and not {"fit", "transform", "predict", "predict_proba"} & {*own}


def is_own(model: Any) -> bool:
    """Whether it is one of these estimators, so that its record can stand for it."""
    kind = kind_of(getattr(type(model), "record", object))
    return kind is not None and behaves_as(model, kind.estimator_class())
