"""What training returns, and the record from which it is made."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, Self, TypeAlias

from verify.core import Array

Status: TypeAlias = Literal["converged", "step limit", "no minimum", "diverged"]
Progress: TypeAlias = Callable[[int, float], object]


class End(Enum):
    """Why a run stopped. Several ends share a status."""

    MINIMUM = auto()  # The gradient is nil and the cost curves upwards every way.
    LEVEL = auto()  # The cost has stopped falling, but the weights are not pinned down.
    SEPARATED = auto()
    RUNAWAY = auto()  # A bounded loss levels off as the weights grow.
    PLATEAU = auto()  # Most rows are so far off that a bounded loss ignores them.
    EDGE = auto()  # The cost falls all the way to an end of the interval of scores.
    BOTTOMLESS = auto()
    DIVERGED = auto()
    STUCK = auto()  # The cost should fall further, yet no step lowers it.
    UNDECIDED = auto()  # The cost has stopped falling, but separation is not ruled out.
    LIMIT = auto()


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run. It is truthy only if it converged."""

    weights: Array
    costs: Array  # At the start, and after each step.
    status: Status
    message: str
    notes: tuple[str, ...] = ()
    separating: tuple[int, ...] = ()  # The columns of X to blame for "no minimum".
    redundant: tuple[int, ...] = ()  # The columns of X that are constant, or repeat earlier ones.
    path: Array | None = None  # The weights that go with `costs`, if they were asked for.

    @property
    def cost(self) -> float:
        return float(self.costs[-1])

    @property
    def steps(self) -> int:
        return len(self.costs) - 1

    def explain(self) -> str:
        return " ".join([self.message, *self.notes])

    def require(self) -> Self:
        """Raise `AssertionError` with the explanation, unless the run converged."""
        if not self:
            raise AssertionError(self.explain())
        return self

    def __bool__(self) -> bool:
        return self.status == "converged"

    def __repr__(self) -> str:
        return f"<Run {self.status}, cost {self.cost:.10g}. {self.explain()}>"


@dataclass
class Trace:
    """The points that a run has passed through. Without `keeps_path`, only the last is kept."""

    keeps_path: bool = False
    progress: Progress | None = None
    costs: list[float] = field(default_factory=list)
    path: list[Array] = field(default_factory=list)

    @property
    def steps(self) -> int:
        return len(self.costs) - 1

    def record(self, w: Array, cost: float) -> None:
        if not self.keeps_path:
            self.path.clear()
        self.path.append(w)
        self.costs.append(cost)
        if self.progress is not None:
            self.progress(self.steps, cost)

    def record_if_lower(self, w: Array, cost: float) -> None:
        if cost <= self.costs[-1]:
            self.record(w, cost)
