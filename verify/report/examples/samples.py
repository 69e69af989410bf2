"""Built-in, seeded data, with labels that suit the loss."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from derive.formula.domains import Domain
from verify.core import Array
from verify.tables import Dataset

_SEED = 2
_OUTLIERS = 0.08


def samples_for(labels: Domain) -> tuple[Dataset, Dataset]:
    """A small set with one input, and 100 points with two."""
    random = np.random.default_rng(_SEED)
    plane = random.uniform(-1, 1, (100, 2)).round(2)
    if labels.points is None:
        line = np.sort(random.uniform(-2, 2, 30)).round(2)[:, None]
        return (
            _dataset(line, _amounts(0.8 + 0.7 * line[:, 0], labels, random)),
            _dataset(plane, _amounts(0.8 + plane @ [1.0, -0.7], labels, random)),
        )
    # On the line a narrow gap separates the classes. In the plane, noise mixes them.
    groups = ((-0.2, 0.9, 5), (1.1, 1.5, 2), (3.6, 4.6, 4))
    line = np.sort(np.concatenate([random.uniform(*group) for group in groups])).round(2)[:, None]
    plane = 2 * plane
    side = plane @ [1.0, -1.0] - 0.3 + random.logistic(0, 0.2, 100) > 0
    low, high = map(float, labels.points)
    names = ("−1", "+1") if low == -1 else (f"{low:g}", f"{high:g}")
    return (
        _dataset(line, np.where(line[:, 0] > 1, high, low), names),
        _dataset(plane, np.where(side, high, low), names),
    )


def three_classes() -> Dataset:
    """x = 0.01, 0.02, …, 8.99, with the class changing at 3 and at 6."""
    hundredths = np.arange(1, 900)
    return _dataset(hundredths[:, None] / 100, (hundredths // 300).astype(float), "ABC")


def _amounts(trend: Array, labels: Domain, random: np.random.Generator) -> Array:
    """Proportions between two ends, counts or amounts beyond one, or a line with outliers."""
    low, high = float(labels.low), float(labels.high)
    noise = random.normal(0, 0.3, len(trend))
    if np.isfinite(high - low):
        return low + (high - low) * expit(2 * (trend - 0.8 + noise))
    if np.isfinite(low):
        counts = random.poisson(np.exp(trend)).astype(np.float64)
        return low + (counts if labels.low_closed else np.exp(trend + noise))
    if np.isfinite(high):
        return high - np.exp(trend + noise)
    outliers = random.permutation(len(trend)) < _OUTLIERS * len(trend)
    return trend + noise + 4 * outliers


def _dataset(X: Array, y: Array, classes: Sequence[str] = ()) -> Dataset:
    rows = np.arange(len(y))
    return Dataset(
        X=X,
        y=y,
        sample_weight=None,
        parameters={},
        names=("x",) if X.shape[1] == 1 else ("x₁", "x₂"),
        target="y",
        classes=tuple(classes),
        rows=rows,
        lines=rows + 1,
        rows_read=len(y),
        notes=(),
    )
