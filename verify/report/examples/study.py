"""A model as an example in a report: fitted, and made ready to draw and to descend on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from verify.core import Array, Costs, ScoreError
from verify.model import F, Model
from verify.report.figures.points import Cloud, drawn
from verify.tables.dataset import class_indices
from verify.training import Run

# Inputs are of a size to be descended on as they are when their spread is in this range, and
# their mean is within a few spreads of zero.
_FAIR_SPREADS = (0.2, 5.0)
_FAIR_OFFSET = 2.0
_MOST_ON_A_SLOW_PATH = 100


@dataclass(frozen=True, eq=False)
class Study(Model[F]):
    name: str = field(kw_only=True)  # of the example, in file names and in the JSON

    @cached_property
    def fit(self) -> Run:
        """The trainer's answer, with its default settings."""
        return self.train()

    @property
    def global_lipschitz(self) -> float:
        """Infinite if scores are limited, since any fixed step could leave their range."""
        scores = self.f.declared.scores
        is_limited = np.isfinite([scores.low, scores.high]).any()
        return np.inf if is_limited else self.problem.lipschitz()

    @property
    def typical(self) -> F:
        """The functions with the median for each parameter that varies by row, to draw curves."""
        medians = {name: np.median(value) for name, value in self.f.parameters.items()}
        return cast(F, self.f(**medians))

    @property
    def groups(self) -> NDArray[np.intp]:
        """Each point's class, as an index into the data's classes; 0 if it has none."""
        y = self.data.y
        return class_indices(y if self.data.classes else np.zeros_like(y))

    def cloud(self, w: Array, x: Array, y: Array) -> Cloud:
        """The points at these places, marked by class and by whether `w` gets them wrong."""
        return Cloud(x, y, self.groups, self.data.classes or ("data",), self.mistakes(w))

    def cost(self, w: Array) -> float:
        """NaN where a score would leave the loss's domain."""
        try:
            return self.problem.cost(w)
        except ScoreError:
            return np.nan

    def sampled(self) -> Self:
        """The points that plots show: illustrations need no more, and may take many passes."""
        data, count = self.data, self.data.rows_used
        rows = drawn(count, _MOST_ON_A_SLOW_PATH) if self.f.declared.slow else drawn(count)
        if len(rows) == data.rows_used:
            return self
        weights = None if data.sample_weight is None else data.sample_weight[rows]
        fewer = replace(data, X=data.X[rows], y=data.y[rows], sample_weight=weights)
        return replace(self, f=cast(F, self.f.on_rows(rows)), data=fewer)

    def standardised(self) -> Self:
        """Inputs of mean 0 and spread 1, unless they are near enough to that already."""
        X = self.data.X
        centre, spread = X.mean(axis=0), X.std(axis=0)
        spread[spread == 0] = 1
        fair = (np.clip(spread, *_FAIR_SPREADS) == spread) & (abs(centre) <= _FAIR_OFFSET * spread)
        if fair.all():
            return self
        names = tuple(f"{name}, standardised" for name in self.data.names)
        return replace(self, data=replace(self.data, X=(X - centre) / spread, names=names))


def scores_at(w: Array, *inputs: Array) -> Array:
    """Scores on a grid of inputs, whether or not the loss allows them."""
    return w[0] + np.stack(inputs, axis=-1) @ w[1:]


def where_defined(f: Costs, function: Callable[[Array], Array], z: Array) -> Array:
    """`function(z)`, with NaN, which plots leave blank, for scores outside the loss's domain."""
    values, allowed = np.full(z.shape, np.nan), f.declared.scores.contains(z)
    values[allowed] = function(z[allowed])
    return np.where(np.isfinite(values), values, np.nan)
