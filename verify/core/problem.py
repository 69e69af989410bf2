"""A loss together with its data: a function of the weights alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from verify.core.arrays import Array, Matrix, Numbers, as_floats, require_finite
from verify.core.design import Design
from verify.core.facts import Facts
from verify.core.sample import Sample
from verify.errors import InputError

if TYPE_CHECKING:
    from verify.core.costs import Costs


@dataclass(frozen=True, eq=False)
class Problem:
    """The mean loss over the rows, plus the ridge. Make one with `f.problem(X, y)`.

    Weights have the given `shape`, or are flat as SciPy's optimisers pass them; a gradient comes
    back as its weights came. The Hessian's rows follow `w.ravel()`.
    """

    functions: "Costs"
    sample: Sample
    y: Numbers
    l2: float
    shape: tuple[int, ...]
    # Whether the entries of X and y are known to be good. If not, each call checks as it goes.
    checked: bool = False

    @property
    def X(self) -> Matrix:
        return self.sample.design.X

    @property
    def bias(self) -> bool:
        return self.sample.design.bias

    @property
    def weights(self) -> Numbers | None:
        """The sample weights, as they were given."""
        return self.sample.weights

    @property
    def facts(self) -> Facts:
        return self.functions.facts

    def scores(self, w: ArrayLike) -> Array:
        return self.functions.scores_on(self.sample.design, self._read("w", w))

    @np.errstate(all="ignore")
    def cost(self, w: ArrayLike) -> float:
        w = self._read("w", w)
        mean = sum(
            self.sample.weighted(self._pointwise("value", z, rows), rows).sum()
            for rows, _, z in self._blocks(w)
        )
        return float(mean + self._penalty(w))

    def gradient(self, w: ArrayLike) -> Array:
        return self.cost_and_gradient(w)[1]

    @np.errstate(all="ignore")
    def cost_and_gradient(self, w: ArrayLike) -> tuple[float, Array]:
        shaped = self._read("w", w)
        cost, gradient = self._penalty(shaped), self._ridge(shaped)
        for rows, block, z in self._blocks(shaped):
            values, slopes = self._pointwise("value_and_derivative", z, rows)
            cost += self.sample.weighted(values, rows).sum()
            gradient += block.transposed_times(self.sample.weighted(slopes, rows))
        return float(cost), gradient.reshape(np.shape(w))

    @np.errstate(all="ignore")
    def hessian(self, w: ArrayLike) -> Array:
        w = self._read("w", w)
        hessian = np.diag(self._ridge(np.ones(self.shape)).ravel())
        for rows, block, z in self._blocks(w, order=2):
            curvatures = self._pointwise("second_derivative", z, rows)
            hessian += block.gram(self.sample.weighted(curvatures, rows))
        return hessian

    @np.errstate(all="ignore")
    def hessian_product(self, w: ArrayLike, v: ArrayLike) -> Array:
        """The Hessian at w, times v, without forming it."""
        w, direction = self._read("w", w), self._read("v", v)
        product = self._ridge(direction)
        for rows, block, z in self._blocks(w):
            bent = self.functions.bend(z, self._labels(rows), block.times(direction), rows)
            product += block.transposed_times(self.sample.weighted(bent, rows))
        return product.reshape(np.shape(v))

    def lipschitz(self) -> float:
        """An upper bound on the gradient's Lipschitz constant; infinite if none is proved."""
        return self.sample.lipschitz(self.facts.curvature) + self.l2

    def subset(self, rows: Any) -> Self:
        """The same problem on some of the rows: a slice, indices or a mask."""
        functions, sample = self.functions.on_rows(rows), self.sample.subset(rows)
        return replace(self, functions=functions, sample=sample, y=self.y[rows])

    def _read(self, name: str, given: ArrayLike) -> Array:
        w = as_floats(name, given)
        if w.shape not in (self.shape, (prod(self.shape),)):
            if w.ndim == len(self.shape):
                self.sample.design.require_fit(name, w)
            raise InputError(f"{name} has shape {w.shape}, but needs shape {self.shape}.")
        require_finite(name, w, "Weights must be finite.")
        return w.reshape(self.shape)

    def _blocks(self, w: Array, order: int = 1) -> Iterator[tuple[slice, Design, Array]]:
        """Runs of rows with their scores, sized for derivatives of the given order."""
        design = self.sample.design
        if not self.checked:
            self.functions.require_labels(self.y, self.shape)
        for rows, block in design.blocks(per_row=prod(self.shape[1:]) ** order):
            z = block.times(w)
            self.functions.require_scores(z, design)
            yield rows, block, z

    def _pointwise(self, name: str, z: Array, rows: slice) -> Any:
        return self.functions.evaluate(name, z, self._labels(rows), rows=rows)

    def _labels(self, rows: slice) -> Array:
        return self.functions.encode(self.y[rows], self.shape)

    def _penalty(self, w: Array) -> float:
        slopes = w[self.bias :]
        return float(np.vdot(self.l2 / 2 * slopes, slopes))

    def _ridge(self, w: Array) -> Array:
        """The gradient of the penalty, which spares the bias."""
        pull = self.l2 * w
        pull[: self.bias] = 0
        return pull
