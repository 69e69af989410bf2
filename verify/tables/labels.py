"""Turn the target column into labels in a loss's domain."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from verify.core import Array, Domain
from verify.core.functions import UNIT
from verify.errors import InputError
from verify.tables.columns import (
    FEW,
    USUAL_CATEGORIES,
    Column,
    Kind,
    kind_of,
    level_key,
    read_categories,
    read_numbers,
)
from verify.tables.spelling import NEGATION
from verify.tables.table import Table, listing


@dataclass(frozen=True)
class Labels:
    y: Array
    classes: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def read_target(table: Table, name: str, domain: Domain | None, *, categorical: bool) -> Column:
    kind = kind_of(table, name)
    if kind is Kind.EMPTY:
        raise InputError(f"The target {name!r} {kind.value}. Choose another --target.")
    if domain is not None and not _takes_classes(domain):
        return read_numbers(table, name, "This loss needs numbers; for classes, use softmax.")
    if kind is Kind.NUMBERS and not categorical:
        return read_numbers(table, name, "If it is a class, name the column in --categories.")
    return read_categories(table, name)


def encode_labels(
    table: Table,
    rows: NDArray[np.intp],
    target: Column,
    domain: Domain | None,
    positive: str | None,
) -> Labels:
    """Labels for `target`, which holds the table's `rows`."""
    if domain is None or _holds_classes(target, domain):
        return _classes(table, rows, target, domain, positive)
    if positive is not None:
        raise InputError(f"--positive needs two classes, and {target.name!r} is read as numbers.")
    outside = ~domain.contains(target.values)
    if outside.any():
        row = outside.argmax()
        raise InputError(
            f"{table.place(rows[row], target.name)}: {target.values[row]:g} is outside this loss's "
            f"labels, {domain}. Correct it, or choose another loss."
        )
    return Labels(target.values)


def _takes_classes(domain: Domain) -> bool:
    return domain.points is not None or domain == UNIT


def _holds_classes(target: Column, domain: Domain) -> bool:
    """A loss on [0, 1] takes either classes or proportions."""
    if domain == UNIT:
        return not (target.values % 1).any()
    return domain.points is not None


def _classes(
    table: Table,
    rows: NDArray[np.intp],
    target: Column,
    domain: Domain | None,
    positive: str | None,
) -> Labels:
    _require_classes(target)
    target = target.as_categories()
    classes, index = target.levels or (), target.values.astype(np.intp)
    counts = np.bincount(index)
    if len(classes) > 2:
        if np.count_nonzero(counts > 1) == 2 and len(index) >= FEW:
            row = int(np.argmax(counts[index] == 1))
            raise InputError(
                f"{table.place(rows[row], target.name)}: {classes[index[row]]!r} occurs once, in "
                "what is otherwise a target of two classes. Correct or empty that cell."
            )
        if positive is not None:
            raise InputError(f"--positive needs two classes; {target.name!r} has {len(classes)}.")
        note = f"{target.name!r} has {len(classes)} classes: {listing(classes, FEW)}."
        return Labels(target.values, classes, (note,))
    yes = _positive_class(classes, positive)
    low, high = (domain.low, domain.high) if domain else (0, 1)
    note = (
        f"The positive class is {target.name} = {classes[yes]!r} (label {high:g}, "
        f"{counts[yes]:,} rows); the other is {classes[1 - yes]!r} (label {low:g}, "
        f"{counts[1 - yes]:,} rows)."
    )
    y = np.where(index == yes, float(high), float(low))
    return Labels(y, (classes[1 - yes], classes[yes]), (note,))


def _require_classes(target: Column) -> None:
    distinct = np.unique(target.values)
    if len(distinct) == 1:
        only = target.levels[0] if target.levels else f"{distinct[0]:g}"
        raise InputError(
            f"The target {target.name!r} is {only!r} in every complete row, and a classifier needs "
            "two classes. Check --target, or leave out the columns that have missing values."
        )
    too_many = len(distinct) > min(USUAL_CATEGORIES, max(FEW, len(target.values) / 10))
    if too_many or (len(distinct) > 2 and (distinct % 1).any()):
        raise InputError(
            f"The target {target.name!r} has {len(distinct):,} different values, which do not look "
            "like classes. For a quantity, choose a regression loss, such as huber."
        )


def _positive_class(classes: tuple[str, ...], positive: str | None) -> int:
    """The one asked for, or else the later in order, unless that one says "no"."""
    if positive is None:
        return 0 if NEGATION.match(classes[1]) and not NEGATION.match(classes[0]) else 1
    keys = [level_key(name) for name in classes]
    if (key := level_key(positive).removesuffix(".0")) not in keys:
        raise InputError(f"--positive {positive!r} is not one of the classes: {listing(classes)}.")
    return keys.index(key)
