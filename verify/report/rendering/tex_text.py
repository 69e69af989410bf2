"""Any text at all as LaTeX that pdflatex sets literally."""

import re
import unicodedata

from pylatexenc.latexencode import get_builtin_uni2latex_dict

# The characters whose spelling in pylatexenc needs no package beyond amssymb: Latin, Greek,
# punctuation and everyday mathematics.
_SETTABLE = re.compile("[ -~¡-ňŊ-žΑ-ω‐-›€ℓℝ←-↕⇐-⇔∀-∞≈≠-≫⊕-⊙⪯⪰]")
_OWN = {
    "′": r"\ensuremath{{}'}",
    "″": r"\ensuremath{{}''}",
    "‴": r"\ensuremath{{}'''}",
    "<": r"\textless",
    ">": r"\textgreater",
    '"': r"\textquotedbl",
    "`": r"\textasciigrave",
    # Braces keep these from joining into a ligature, or passing for an option of \\.
    **{character: character for character in "[]*-"},
}
_ACCENTS = {"\u030a": r"\r", "\u0302": r"\^", "\u0304": r"\=", "\u0303": r"\~"}
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}


def literal(text: str) -> str:
    """A character that pdflatex has no glyph for is shown by its code point."""
    tidy = unicodedata.normalize("NFC", re.sub(r"\s", " ", text))
    return re.sub(f"(.)([{''.join(_ACCENTS)}]?)", lambda found: _accented(*found.groups()), tidy)


def _accented(letter: str, accent: str) -> str:
    return f"{_ACCENTS[accent]}{{{_spelled(letter)}}}" if accent else _spelled(letter)


def _spelled(character: str) -> str:
    position, _, base = unicodedata.decomposition(character).partition(" ")
    if position in _SCRIPTS:
        letters = "".join(_spelled(chr(int(point, 16))) for point in base.split())
        return f"{_SCRIPTS[position]}{{{letters}}}"
    if _SETTABLE.match(character):
        spelling = _OWN.get(character) or get_builtin_uni2latex_dict().get(ord(character))
        if spelling:
            return f"{{{spelling}}}"
        if character.isascii():
            return character
    return f"{{[U+{ord(character):04X}]}}"
