"""A limit on the search that counts work, not seconds, so that no result depends on load."""

from collections.abc import Iterable
from dataclasses import dataclass

from sympy import Expr

from derive.codegen.forms.nodes import parts


@dataclass
class Budget:
    """A unit of work is one operation of a form that is proposed or measured."""

    left: float

    @property
    def is_spent(self) -> bool:
        return self.left < 0

    def pay_for(self, forms: Iterable[Expr], times: float = 1) -> None:
        self.left -= times * sum(len(parts(form)) for form in forms)
