"""The letters of mathematics. A name is written once, in Unicode, and respelled for LaTeX."""

import re
import unicodedata


def spelled(name: str) -> str:
    """`name` in plain letters: δ and delta are one name."""
    letters = []
    for letter in unicodedata.normalize("NFKC", name):
        match unicodedata.name(letter, "").split():
            case ["GREEK", case, "LETTER", word]:
                word = word.lower().replace("lamda", "lambda")
                letters.append(word.title() if case == "CAPITAL" else word)
            case _:
                letters.append(letter)
    return "".join(letters)


GREEK = {spelled(letter): letter for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΣΦΨΩ"}

_LOW, _LOWERED = "0123456789+−ijklmnprt", "₀₁₂₃₄₅₆₇₈₉₊₋ᵢⱼₖₗₘₙₚᵣₜ"
_HIGH, _RAISED = "0123456789⊤", "⁰¹²³⁴⁵⁶⁷⁸⁹ᵀ"

_COMMANDS = {letter: name for name, letter in GREEK.items()} | {
    "ℓ": "ell", "∇": "nabla", "∂": "partial", "⊤": "top", "⊗": "otimes", "∞": "infty",
    "≤": "le", "≥": "ge", "≠": "ne", "∈": "in", "·": "cdot", "⟨": "langle", "⟩": "rangle",
}  # fmt: skip
_SPELLINGS = str.maketrans(
    {letter: f"\\{name} " for letter, name in _COMMANDS.items()}
    | {"−": "-", "′": "'", "″": "''", "‖": r"\Vert ", "_": r"\_"}
)


def subscript(text: str) -> str:
    return text.translate(str.maketrans(_LOW, _LOWERED))


def superscript(text: str) -> str:
    return text.translate(str.maketrans(_HIGH, _RAISED))


def lettered(name: str) -> str:
    """A name from a formula as it is printed: δ for delta, w₀ for w0."""
    stem = name.rstrip("0123456789")
    return GREEK.get(stem.rstrip("_"), stem.rstrip("_")) + subscript(name[len(stem) :])


def respelled(name: str) -> str:
    r"""LaTeX for a name in Unicode: `\mathring{x}_{p}^{\top}w` for x̊ₚᵀw."""
    text = re.sub(r"[A-Za-z][A-Za-z0-9_]{2,}(?!\N{COMBINING RING ABOVE})", r"\\mathrm{\g<0>}", name)
    text = re.sub(r"(?<![−+≤⊗=]) (?![−+≤⊗=])", r"\\, ", text)  # operators space themselves
    text = text.replace(r"λ\mathrm{max}", "λ\0{\\max}")
    text = re.sub(r"(.)\N{COMBINING RING ABOVE}", r"\\mathring{\1}", text)
    text = re.sub(f"[{_LOWERED}]+", "\0{\\g<0>}", text)
    text = re.sub(f"[{_RAISED}]+", r"^{\g<0>}", text)
    text = text.translate(str.maketrans(_LOWERED + _RAISED, _LOW + _HIGH))
    # A subscript's mark is held back until a name's own underscores have been escaped.
    return text.translate(_SPELLINGS).replace("\0", "_").strip()
