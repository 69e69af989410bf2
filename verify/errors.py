"""What `verify` raises when the caller can put it right."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Data, a file or an option cannot be used. The message names the cause and the fix."""


class MissingExtraError(ImportError):
    """An optional dependency is needed and is not installed."""


def require_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which of the package's extras brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {module}, which is not installed. Run: pip install "lossproof[{extra}]"'
        ) from error
