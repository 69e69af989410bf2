"""Put a report into a folder, in place of an earlier one."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from verify.files import write_atomically
from verify.report.document import Document
from verify.report.rendering import render


def write_report(document: Document, folder: Path) -> list[Path]:
    """Return the paths of the report in each format."""
    files = {folder / path: content for path, content in render(document).items()}
    earlier = _earlier_figures(folder)
    write_atomically(files)
    for figure in earlier - files.keys():
        with suppress(OSError):  # The report is complete without this.
            figure.unlink()
    return [path for path in files if path.parent == folder]


def _earlier_figures(folder: Path) -> set[Path]:
    """Those that an earlier report lists and that are as it wrote them. Any other is the user's."""
    entries: list[dict[str, Any]] = []
    try:
        json.loads((folder / "report.json").read_bytes(), object_hook=entries.append)
        listed = [(entry.get("file"), entry.get("sha256")) for entry in entries]
        return {
            path
            for path in folder.glob("figures/*.png")
            if (f"figures/{path.name}", sha256(path.read_bytes()).hexdigest()) in listed
        }
    except (OSError, ValueError):
        return set()
