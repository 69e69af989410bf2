"""One document, four formats."""

from pathlib import Path

from verify.report.document import Document
from verify.report.rendering.html import to_html
from verify.report.rendering.json import to_json
from verify.report.rendering.latex import to_latex
from verify.report.rendering.markdown import to_markdown


def render(document: Document) -> dict[Path, str | bytes]:
    """Every file of the report, by its path inside the report's folder."""
    return {
        Path("report.html"): to_html(document),
        Path("report.md"): to_markdown(document),
        Path("report.tex"): to_latex(document),
        Path("report.json"): to_json(document),
        **{Path(panel.path): panel.png for panel in document.panels},
    }
