"""numba's disk cache, made quick to load and safe against edits, races and power cuts.

It leans on numba's internals, so `tests/dsp/test_kernel_cache.py` checks each of those promises.
"""

import hashlib
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


@cache
def _source_digest(module: Path) -> str:
    """Of a module and all that it imports from its own package, since callees are compiled into callers."""
    source = module.read_text(encoding="utf-8")
    siblings = re.findall(rf"^from (?:\w+\.)*{module.parent.name}\.(\w+) import", source, re.MULTILINE)
    digests = (_source_digest(module.with_stem(name)) for name in siblings)
    return hashlib.sha256("".join([source, *digests]).encode()).hexdigest()


class KernelCache(FunctionCache):
    """numba names a file in its index before it writes it, and two processes can take one name. So the
    file may hold code for other types, another processor or an older source, and must carry its own key.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._digest = _source_digest(Path(inspect.getfile(function)))

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), self._digest, numba.__version__

    def save_overload(self, sig: Any, compiled: Any) -> None:
        if self._impl.check_cachable(compiled):
            key = self._index_key(sig, compiled.codegen)
            with suppress(Exception):  # A full disk, or a torn index on one, must not stop the kernel.
                self._impl.locator.ensure_cache_path()
                self._cache_file.save(key, (key, self._impl.reduce(compiled)))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """The compiled kernel, or None to have it compiled."""
        rtsys.initialize(target_context)  # numba would load its whole compiler here, which takes 0.2 s.
        key = self._index_key(sig, target_context.codegen())
        try:
            stored_key, code = self._cache_file.load(key) or (None, None)
            return self._impl.rebuild(target_context, code) if stored_key == key else None
        except Exception:  # A torn file raises whatever its bytes happen to cause.
            with suppress(OSError):
                self.flush()
            return None
