"""The loss and the data that a command's options state, shared by `train` and `report`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import verify
from verify.cli.options import loss_from
from verify.cli.table_options import read_from_options
from verify.core import Multinomial
from verify.errors import InputError
from verify.tables import Dataset


def functions_and_data(path: str | Path, arguments: Namespace) -> tuple[Any, Dataset]:
    """A parameter left free with --range is read from the column of its name."""
    is_stated = arguments.labels or arguments.scores or arguments.param or arguments.range
    functions = verify.functions(loss_from(arguments) if is_stated else arguments.loss)
    if isinstance(functions, Multinomial):
        return functions, read_from_options(path, arguments, None)
    free = [name for name, value in functions.parameters.items() if value is None]
    data = read_from_options(path, arguments, functions.declared.labels, free)
    if len(data.classes) <= 2:
        return functions(**data.parameters), data
    if functions.name not in ("softmax", "cross_entropy"):
        raise InputError(
            f"{functions.name} is a loss for two classes, and {data.target!r} has "
            f"{len(data.classes)}. Use multinomial."
        )
    return verify.functions("multinomial"), data
