"""Write output so that a failure or Ctrl-C leaves earlier files as they were."""

from collections.abc import Mapping
from pathlib import Path
from uuid import uuid4

from verify.errors import InputError


def write_atomically(contents: Mapping[Path, str | bytes]) -> None:
    """Write every file in full beside its place, and only then move them all in."""
    staged: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if path.is_dir():
                raise InputError(f"Cannot write {path}: it is a folder. Choose another name.")
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path] = path.with_name(f".{uuid4().hex}.part")
            staged[path].write_bytes(content.encode() if isinstance(content, str) else content)
        for path, draft in staged.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Choose another place with --out."
        ) from error
    finally:
        for draft in filter(Path.exists, staged.values()):
            draft.unlink()
