# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab decode`: explains a log, a page table entry or the feature register.

`reading.py` finds a log's events (`forms.py`) and other messages (`notices.py`), and `events.py`
explains them. `entries.py` and `features.py` each explain one number.

A pasted log may be wrapped, quoted or cut anywhere. A message that may be cut is quoted back to the
user, and is not explained.
"""

import re
from collections.abc import Iterator

from amdvi_lab import profile
from amdvi_lab.decode.entries import explain_entry
from amdvi_lab.decode.events import explain_events, paragraph
from amdvi_lab.decode.features import explain_features
from amdvi_lab.decode.reading import Reading, read
from amdvi_lab.errors import UsageError
from amdvi_lab.text.escaping import printable

MAX_QUOTED = 20
NUMBER = re.compile(r"(?i)(?:0x)?([0-9a-f]{1,16})")


def number_in(text: str) -> int | None:
    match = NUMBER.fullmatch(re.sub(r"[\s_`]", "", text))
    return int(match[1], 16) if match else None


def features_in(text: str) -> profile.Profile | None:
    number = number_in(text)
    return profile.in_log(text) if number is None else profile.Profile(number)


def _quoted(headline: str, lines: list[str]) -> Iterator[str]:
    different = list(dict.fromkeys(lines))
    rest = [f"and {len(different) - MAX_QUOTED} more"] if len(different) > MAX_QUOTED else []
    if lines:
        yield "\n  ".join([headline, *map(printable, different[:MAX_QUOTED]), *rest])


def _understood(reading: Reading) -> Iterator[str]:
    yield from explain_events(reading.events)
    if reading.unprinted_faults:
        yield f"Linux's rate limit kept {reading.unprinted_faults} more faults out of the log."
    for notice, count in reading.notices.items():
        if notice.cause:
            times = [("times", str(count))] if count > 1 else []
            yield paragraph(notice.headline, [("likely", notice.cause), *times])
    if routine := [notice.headline for notice in reading.notices if not notice.cause]:
        yield "\n  ".join(["These are no errors:", *routine])


def explain(text: str, kind: str | None, level: int | None) -> list[str]:
    """A paragraph for each thing in `text`. A number alone is an entry, unless `kind` differs."""
    if (number := number_in(text)) is not None and kind != "features":
        return ["\n".join(explain_entry(number, level))]
    if kind == "entry" or level:
        raise UsageError("an entry is a hexadecimal number of up to 64 bits")

    found, reading = features_in(text), read(text)
    paragraphs = ["\n".join(explain_features(found))] if found else []
    if kind != "features":
        paragraphs += _understood(reading)
    if not paragraphs and reading.cut:
        raise UsageError(f"this line is cut short, or not a driver's: {printable(reading.cut[0])}")
    if not paragraphs:
        wanted = "no" if kind == "features" else "no event or error of AMD-Vi's and no"
        raise UsageError(f"that has {wanted} `Extended features` line, and is no number")
    if kind != "features":
        paragraphs += _quoted("Not read, being cut short or not a driver's:", reading.cut)
        paragraphs += _quoted("Other lines of AMD-Vi's, of no known error:", reading.others)
    return paragraphs
