"""A claimed ℓ, ℓ′ or ℓ″, and how to call someone else's code to get it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np

from verify.auditing.brief import Brief
from verify.errors import InputError
from verify.properties.cases import Array, Point
from verify.properties.subject import Subject

ORDERS = {"value": 0, "derivative": 1, "second_derivative": 2}
SYMBOLS = ("ℓ", "ℓ′", "ℓ″")

_WEIGHT_KEYWORDS = ("sample_weight", "sample_weights", "weight", "weights", "w")

Call = Callable[[Subject, Any, Any], Any]  # takes scores and labels, and may do or raise anything


@dataclass(frozen=True)
class Claim:
    name: str
    order: int
    call: Call
    dtype: Any = np.float64
    diagonal: bool = False  # of a multiclass ℓ″
    one_hot: bool = False  # whether multiclass labels go in as rows

    def at(self, points: Sequence[Point]) -> Array:
        """The claimed values, with NaN where the code raises."""
        groups: dict[Subject, list[int]] = {}
        for index, point in enumerate(points):
            groups.setdefault(point.subject, []).append(index)
        values = np.empty((len(points), *self.shape(points[0].subject)))
        for subject, members in groups.items():
            z, y = zip(*((points[index].z, points[index].y) for index in members), strict=True)
            values[members] = self._on_rows(subject, np.array(z), np.array(y))
        return values

    def shape(self, subject: Subject) -> tuple[int, ...]:
        return (subject.classes,) * (self.order - self.diagonal) if subject.classes else ()

    def through(self, change: Callable[[Any, Any], tuple[Any, Any]]) -> "Claim":
        """The same code, with its scores and labels changed on the way in."""
        return replace(self, call=lambda subject, z, y: self.call(subject, *change(z, y)))

    def then(self, change: Callable[[Subject, Any, Array], Any]) -> "Claim":
        """The same code, with its result changed on the way out, given the labels."""
        return replace(
            self,
            call=lambda subject, z, y: change(subject, y, self._raw(subject, z, y)),
            one_hot=False,
        )

    def complaint(self, point: Point) -> str | None:
        """Why the code gives no number at this point, if it gives none."""
        outcome = self._on_one(point.subject, np.array([point.z]), np.array([point.y]))
        return f"{type(outcome).__name__}: {outcome}" if isinstance(outcome, Exception) else None

    def _on_rows(self, subject: Subject, z: Array, y: Array) -> Array:
        """Code may take arrays or only numbers, and may return one number for a whole array."""
        outcome = self._attempt(subject, z, y) if len(z) > 1 else self._on_one(subject, z, y)
        if not isinstance(outcome, Exception):
            return outcome
        if len(z) == 1:
            return np.full((1, *self.shape(subject)), np.nan)
        return np.concatenate([self._on_rows(subject, z[[row]], y[[row]]) for row in range(len(z))])

    def _on_one(self, subject: Subject, z: Array, y: Array) -> Array | Exception:
        errors = []
        for arguments in [(z, y)] if subject.classes else [(z[0], y[0]), (z, y)]:
            if not isinstance(outcome := self._attempt(subject, *arguments), Exception):
                return outcome
            errors.append(outcome)
        # The telling error is not the one that comes of getting a number for an array.
        return min(
            errors, key=lambda error: isinstance(error, TypeError | AttributeError | IndexError)
        )

    def _attempt(self, subject: Subject, z: Array, y: Array) -> Array | Exception:
        shape = (y.size, *self.shape(subject))
        try:
            result = self._raw(subject, z, y)
        except Exception as error:
            return error
        if result.size != np.prod(shape):
            return ValueError(f"the result has shape {result.shape}, not {shape}")
        return result.reshape(shape)

    @np.errstate(all="ignore")
    def _raw(self, subject: Subject, z: Array, y: Array) -> Array:
        """One call, on copies that the code is free to overwrite."""
        if subject.classes:
            y = (
                np.eye(subject.classes, dtype=self.dtype)[y.astype(int)]
                if self.one_hot
                else y.astype(int)
            )
        else:
            y = y.astype(self.dtype)
        return numbers(self.call(subject, z.astype(self.dtype), y))


def numbers(result: Any) -> Array:
    """What audited code returned, as floats. It may be a tensor that carries its own gradient."""
    array = np.asarray(result.detach() if hasattr(result, "detach") else result)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"the result is {result!r:.40}, which is not real numbers")
    return array.astype(float)


def pointwise_claim(
    name: str, function: Callable[..., Any], labels_first: bool, brief: Brief
) -> Claim:
    invoke = with_parameters(name, function, 2, brief)

    def call(subject: Subject, z: Any, y: Any) -> Any:
        return invoke(subject, y, z) if labels_first else invoke(subject, z, y)

    return Claim(name, ORDERS[name], call, brief.dtype)


def with_parameters(
    name: str, function: Callable[..., Any], arguments: int, brief: Brief, *keywords: str
) -> Callable[..., Any]:
    """`function`, to be called with a subject first, whose parameters it gets if it names them."""
    fixed = {} if brief.subjects[0].classes else brief.loss.formula.values
    given = {
        str(key): float(value)
        for key, value in fixed.items()
        if str(key) in parameter_names(function)
    }
    free = brief.subjects[0].values
    if not _accepts(function, arguments, *given, *free, *keywords):
        wanted = f"{arguments} argument{'s' * (arguments > 1)}" + "".join(
            f", and {key} by name" for key in free
        )
        raise InputError(f"The {name} must be a function that takes {wanted}.")
    return lambda subject, *values, **more: function(*values, **given, **subject.values, **more)


def _accepts(function: Callable[..., Any], arguments: int, *keywords: str) -> bool:
    try:
        signature(function).bind(*range(arguments), **dict.fromkeys(keywords))
    except TypeError:
        return False
    except ValueError:  # compiled code may have no signature to read
        return not keywords
    return True


def weight_keyword(function: Callable[..., Any], after: int) -> str | None:
    """The parameter, past the first few, by which `function` takes sample weights."""
    return next(
        (name for name in parameter_names(function)[after:] if name in _WEIGHT_KEYWORDS), None
    )


def parameter_names(function: Callable[..., Any]) -> list[str]:
    try:
        return list(signature(function).parameters)
    except ValueError:
        return []
