"""Write output so that a failure or Ctrl-C leaves earlier files as they were."""

from collections.abc import Mapping
from contextlib import suppress
from os.path import realpath
from pathlib import Path
from tempfile import TemporaryFile
from uuid import uuid4

from verify.errors import InputError


def require_writable(folder: Path) -> None:
    """Fail before a long job, not after it, if its output could not be written to `folder`."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise _cannot_write(folder, error) from error


def write_atomically(contents: Mapping[Path, str | bytes]) -> None:
    """Write every file in full beside its place, and only then move them all in."""
    drafts: dict[Path, Path] = {}
    try:
        for given, content in contents.items():
            path = Path(realpath(given))  # A link stays, and what it points to is written.
            if path.exists() and not path.is_file():
                kind = "a folder" if path.is_dir() else "not a plain file"
                raise InputError(f"Cannot write {given}: it is {kind}. Choose another name.")
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path] = path.with_name(f".{uuid4().hex}.part")
            drafts[path].write_bytes(content.encode() if isinstance(content, str) else content)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise _cannot_write(path, error) from error
    finally:
        for draft in drafts.values():
            with suppress(OSError):  # it was moved in, or never made
                draft.unlink()


def _cannot_write(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror}. Choose another place with --out.")
