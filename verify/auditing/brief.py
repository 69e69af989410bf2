"""What is audited against, and what the caller allows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from verify.auditing.sampling import Sample
from verify.trials.subject import Subject


@dataclass(frozen=True)
class Brief:
    """The arguments of `audit`, other than the claims."""

    sample: Sample
    dtype: np.dtype[Any]
    upper_bound: bool
    up_to_constant: bool
    bias: bool | None
    l2: float

    @property
    def loss(self) -> Any:
        return self.sample.loss

    @property
    def subjects(self) -> tuple[Subject, ...]:
        return self.sample.subjects

    @property
    def classes(self) -> int | None:
        return self.subjects[0].classes
