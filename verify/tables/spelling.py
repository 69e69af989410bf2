"""How people write missing values, numbers, dates and the names of identifiers."""

import re

MISSING = ("", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "?", ".")

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_REST_OF_MONTH = "(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)"  # "Market 1" is no date.
DATE = re.compile(
    rf"""(?: \d{{1,4}} (?P<mark>[-/.]) \d\d? (?P=mark) (?:\d{{4}}|\d\d?) (?!\d)
           | \d{{4}} [-/] (?:0[1-9]|1[0-2]) $
           | \d\d? [-.\ ]+ {_MONTH} [a-z]* \.? [-,\ ]+ \d\d
           | {_MONTH} {_REST_OF_MONTH}? \.? [-\ ] \d
           | \d\d? : \d\d
         ).*""",
    re.IGNORECASE | re.VERBOSE,
)
DATE_NAME = re.compile(r"(?<![a-z])dat(?:e|um)|date$", re.IGNORECASE)

# A number as it is shown to readers: $1,200.50, (35), 12 %, −4, <0.1.
DRESSED_NUMBER = re.compile(r"[-+−(<>~'$€£¥\s]*[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[%)$€£¥\s]*")
QUANTITY = re.compile(r"[-+]?[\d.,]+\s*[^\W\d_]{1,5}")  # 12.5 kg

# 1.234 and 1,234 are each about one, or about a thousand, depending on the country.
GROUPED_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
DECIMAL = re.compile(r"[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?")

ID_NAME = re.compile(r"(?i:(?:.*[\W_])?(?:id|uuid)|id[\W_].*|__index_level_\d+__)|.*[a-z]I[dD]")
# These name a serial number only when no value repeats: a "number" may well be a count.
SERIAL_NAME = re.compile(
    r"column \d+|unnamed.*|\#|row.*|.*id|(?:.*[\W_])?"
    r"(?:index|idx|no|nr|num|number|key|obs|case|record|serial|subject|patient)\.?",
    re.IGNORECASE,
)

NEGATION = re.compile(r"(?:no|not|non|nein|nee|nie|false)(?![a-z])", re.IGNORECASE)
TOTAL = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt|mean|average)\W*", re.IGNORECASE)
