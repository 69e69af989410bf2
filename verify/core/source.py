"""Generated modules and their text."""

import inspect
from types import ModuleType


def load_module(source: str) -> ModuleType:
    """Run generated source as a module that remembers its text."""
    module = ModuleType("generated")
    exec(compile(source, "<generated>", "exec"), vars(module))
    vars(module)["__source__"] = source
    return module


def source_of(module: ModuleType) -> str:
    return getattr(module, "__source__", None) or inspect.getsource(module)
