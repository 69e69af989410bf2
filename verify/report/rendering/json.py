"""The report as strict JSON: its results at full precision, then the document itself."""

from dataclasses import fields, is_dataclass
from hashlib import sha256
from typing import Any

from verify.report.document import Document, Panel, Span, spans
from verify.strict_json import json_text


def to_json(document: Document) -> str:
    content = {
        "title": document.title,
        "results": document.results,
        "lead": _data(document.lead),
        "sections": _data(document.sections),
    }
    return json_text(content) + "\n"


def _data(value: Any) -> Any:
    match value:
        case Panel():
            digest = sha256(value.png).hexdigest()  # by which a later report knows the file
            return {"file": value.path, "description": value.description, "sha256": digest}
        case Span() | tuple():
            return [s.text if s.kind == "plain" else {s.kind: s.text} for s in spans(value)]
        case list():
            return [_data(item) for item in value]
        case _ if is_dataclass(value):
            names = [field.name for field in fields(value) if field.name != "results"]
            kind = type(value).__name__.lower()
            return {"type": kind} | {name: _data(getattr(value, name)) for name in names}
    return value
