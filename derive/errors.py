"""What `derive` raises when the caller can put it right."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

_CONTEXT = 30  # characters shown on either side of a mistake, so that it fits a terminal


class FormulaError(ValueError):
    """A formula, domain or parameter cannot be used. The message names the cause and the fix."""


@dataclass(frozen=True)
class Place:
    """A stretch of a formula's text."""

    text: str
    start: int
    end: int

    def __str__(self) -> str:
        return self.text[self.start : self.end]

    def through(self, other: "Place") -> "Place":
        return Place(self.text, self.start, other.end)

    def error(self, message: str) -> FormulaError:
        """`message`, over the text with carets under this place."""
        end = min(self.end, self.start + _CONTEXT)
        before = self.text[: self.start].rpartition("\n")[2]
        marked = self.text[self.start : end].partition("\n")[0]
        after = self.text[self.start + len(marked) :].partition("\n")[0]
        before = "…" + before[-_CONTEXT:] if len(before) > _CONTEXT else before
        after = after[:_CONTEXT] + "…" if len(after) > _CONTEXT else after
        line = "".join(c if c.isprintable() else " " for c in before + marked + after)
        carets = " " * len(before) + "^" * max(len(marked), 1)
        return FormulaError(f"{message}\n    {line}\n    {carets}")


def suggestion(word: str, known: Iterable[str]) -> str:
    """A question that offers the known word nearest to `word`, or nothing."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.66)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
