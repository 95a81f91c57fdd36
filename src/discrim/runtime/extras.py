"""Libraries that only some users install."""

from importlib import import_module
from typing import Any


def optional(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        message = f'This needs {module}: install discrim with its "{extra}" extra.'
        raise ImportError(message) from error
