"""Keep compiled code on disk, where Numba keeps its own."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any


def compile_once(compiler: Callable[..., Any], function: Any, variant: str = "") -> Any:
    """`compiler(cache=True)(function)`, with a cache entry of its own for each variant.

    Numba names an entry after the function, and notices changes to that function's file alone.
    So the name is made from the variant and from every file of the compiled path.
    """
    digest = hashlib.sha256(variant.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    named = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    named.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:24]}"
    try:
        return compiler(cache=True)(named)
    except (RuntimeError, OSError):  # No folder can be written to.
        return compiler(cache=False)(named)
