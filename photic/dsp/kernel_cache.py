"""numba's disk cache, made quick to load and safe against edits, races and power cuts.

It leans on numba's internals, so `tests/dsp/test_kernel_cache.py` checks each of those promises.
"""

import hashlib
import inspect
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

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
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._digest = _source_digest(Path(inspect.getfile(function)))

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), self._digest

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """The compiled kernel, or None to have it compiled."""
        rtsys.initialize(target_context)  # numba would load its whole compiler here, which takes 0.2 s.
        try:
            compiled = self._load_overload(sig, target_context)
        except Exception:  # A torn file raises whatever its bytes happen to cause.
            self.flush()
            return None
        # Two processes that compile for different types at once can take the same file name.
        return compiled if compiled and compiled.signature.args == tuple(sig) else None
