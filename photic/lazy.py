"""Public names that load on first use, so that a program pays only for the libraries behind its own calls."""

import ast
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def lazy_names(module: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`, for what it imports under `if TYPE_CHECKING`.

    Call it in the `else`: a type checker that sees a `__getattr__` accepts any misspelt name.
    """
    homes = {
        alias.name: str(statement.module)
        for block in ast.parse(Path(file).read_bytes()).body
        if isinstance(block, ast.If)
        for statement in block.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }

    def load(name: str) -> Any:
        if name == "__all__":  # For `help` and `import *`, unless the module has its own.
            return sorted(homes)
        if name not in homes:
            raise AttributeError(f"module '{module}' has no attribute '{name}'")
        if homes[name] == module:
            return importlib.import_module(f"{module}.{name}")
        return getattr(importlib.import_module(homes[name]), name)

    return load, lambda: sorted({*vars(sys.modules[module]), *homes})
