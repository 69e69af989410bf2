"""What `check` returns."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any, Literal

from derive.results import Result


@dataclass(frozen=True)
class PropertyResult:
    name: str
    claim: str
    status: Literal["passed", "failed", "skipped"]
    examples: int  # that met the property's hypotheses
    reason: str = ""  # why it failed or was skipped
    counterexample: dict[str, Any] | None = None

    def explain(self) -> str:
        inputs = (f"    {name} = {value}" for name, value in (self.counterexample or {}).items())
        reason = [f"  {self.reason}"] if self.reason else []
        return "\n".join([f"{self.name} {self.status}: {self.claim}", *reason, *inputs])


@dataclass(frozen=True, repr=False)
class Checks(Result):
    loss: str
    examples: int
    seed: int
    results: tuple[PropertyResult, ...]

    @property
    def failures(self) -> tuple[PropertyResult, ...]:
        return tuple(result for result in self.results if result.status == "failed")

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def summary(self) -> str:
        counts = Counter(result.status for result in self.results)
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        return f"{self.loss}: {tally} (seed {self.seed})"

    def __bool__(self) -> bool:
        return self.passed

    def explain(self) -> str:
        return "\n".join([self.summary, *(r.explain() for r in self.failures or self.results)])

    def to_json(self) -> dict[str, Any]:
        results = [asdict(result) for result in self.results]
        return {**asdict(self), "passed": self.passed, "results": results}
