"""Records in `flax.serialization`. This module never imports Flax before the caller does."""

import dataclasses
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_SERIALIZATION = "flax.serialization"
_records: list[type] = []


def register_with_flax(kind: type) -> None:
    """Let Flax save and restore a kind of record: now, or as soon as Flax is imported."""
    _records.append(kind)
    if _SERIALIZATION in sys.modules:
        _register(import_module(_SERIALIZATION), kind)  # this waits for another thread's import
    elif _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _register(serialization: ModuleType, kind: type) -> None:
    serialization.register_serialization_state(kind, _state_of, _restored, override=True)


def _state_of(record: Any) -> dict[str, Any]:
    """Every field, the static ones too: a template's own could give the arrays another meaning."""
    state_of = sys.modules[_SERIALIZATION].to_state_dict
    return {f.name: state_of(getattr(record, f.name)) for f in dataclasses.fields(record)}


def _restored(template: Any, state: Any) -> Any:
    """The saved record. The template gives only its type, and the types of the records in it."""
    fields = dataclasses.fields(template)
    if not isinstance(state, dict) or state.keys() != {field.name for field in fields}:
        raise _mismatch(f"a {type(template).__name__}", state)
    return type(template)(**{f.name: _restored_field(template, f, state[f.name]) for f in fields})


def _restored_field(template: Any, field: dataclasses.Field[Any], saved: Any) -> Any:
    if field.type is bool:
        return bool(saved)  # static, even if the caller has made an array of every leaf
    if not isinstance(saved, dict):
        return saved
    if not dataclasses.is_dataclass(part := getattr(template, field.name)):
        raise _mismatch(f"no record as its {field.name}", saved)
    return sys.modules[_SERIALIZATION].from_state_dict(part, saved, name=field.name)


def _mismatch(expected: str, state: Any) -> ValueError:
    """A ValueError, as Flax raises for its own types."""
    found = f"the fields {', '.join(state)}" if isinstance(state, dict) else type(state).__name__
    return ValueError(
        f"At path {sys.modules[_SERIALIZATION].current_path()}, the template has {expected}, but "
        f"the saved state has {found}. Give a template of the same kind as what was saved."
    )


class _Finder:
    """Notices the import of Flax, which may be followed by `to_bytes` with no call into discrim."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _SERIALIZATION:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Flax's own loader, followed by the registration."""

    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def create_module(self, spec: ModuleSpec) -> Any:
        return self.loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        for kind in _records:
            _register(module, kind)


_FINDER = _Finder()
