"""Results as JSON that any parser accepts."""

import json
import math
from typing import Any


def json_text(data: Any) -> str:
    return json.dumps(_strict(data), indent=2, allow_nan=False)


def _strict(data: Any) -> Any:
    """`data` as strict JSON can hold it: numbers that are not finite become "inf" or "nan"."""
    match data:
        case dict():
            return {str(key): _strict(value) for key, value in data.items()}
        case list() | tuple():
            return [_strict(item) for item in data]
        case float() if not math.isfinite(data):
            return str(float(data))
        case _ if hasattr(data, "tolist"):
            return _strict(data.tolist())
    return data
