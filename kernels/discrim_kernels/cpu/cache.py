"""numba's cache of compiled code, in which a damaged file counts as a missing one."""

import contextlib
import pickle
import zlib
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps


class _WithChecksum(CompileResultCacheImpl):  # type: ignore[misc]
    """Damaged machine code can be read with no error, and would then crash the process."""

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        data = dumps(super().reduce(compiled))
        return zlib.crc32(data), data

    def rebuild(self, context: Any, stored: tuple[int, bytes]) -> Any:
        checksum, data = stored
        if zlib.crc32(data) != checksum:
            raise ValueError("The cached kernel is damaged.")
        return super().rebuild(context, pickle.loads(data))


class CheckedCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _WithChecksum

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The compiled function, or None if it must be compiled."""
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise any error
            with contextlib.suppress(OSError):
                self.flush()  # writes an empty index, so that the new code can be saved
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # The disk may be full, or a damaged index read-only. The kernel still runs.
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)
