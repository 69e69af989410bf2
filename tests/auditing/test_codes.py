import re
from pathlib import Path

from verify.auditing import Code


def test_the_manual_lists_exactly_the_codes():
    """Programs match on codes, so renaming one has to show up here."""
    manual = (Path(__file__).parents[2] / "docs" / "checking.md").read_text(encoding="utf-8")
    tables = manual[manual.index("| Code |") : manual.index("### Results")]
    cells = " ".join(line.split("|")[1] for line in tables.splitlines() if line.startswith("|"))
    assert set(re.findall(r"`([\w-]+)`", cells)) == set(Code)
