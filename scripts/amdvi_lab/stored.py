# SPDX-License-Identifier: GPL-2.0-or-later
"""Helpers for reading the lab's saved files. They raise ValueErrors, worded for the user."""

import json
from typing import Any, TypeVar

TRACE_MAGIC = b"AMDVITRC"
TYPE_NAMES = {str: "text", int: "a number", bool: "true or false", dict: "an object"}

T = TypeVar("T")


def parse(text: str) -> Any:
    def whole_if_it_is(digits: str) -> float:
        """JSON has one kind of number, so 64.0 is 64."""
        return int(number) if (number := float(digits)).is_integer() else number

    if not text.strip():
        raise ValueError("it is empty")
    try:
        return json.loads(text, parse_float=whole_if_it_is)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not plain JSON ({error})") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def field(content: dict[str, Any], name: str, kind: type[T], where: str = "") -> T:
    """`content[name]`, which must have the type `kind`. `where` names `content` in errors."""
    if name not in content:
        raise ValueError(f"{where or 'it'} lacks {json.dumps(name)}")
    value = content[name]
    # Not isinstance(), to which true is a number.
    if type(value) is not kind:
        found = f"{'the text ' * isinstance(value, str)}{json.dumps(value):.40}"
        owner = f"in {where}," if where else "its"
        raise ValueError(f"{owner} {json.dumps(name)} must be {TYPE_NAMES[kind]}, not {found}")
    return value


def format_of(content: Any, kind: str) -> int:
    """The version of a JSON document that has to be of that kind."""
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    if (found := field(content, "kind", str)) != kind:
        raise ValueError(f'its "kind" is {json.dumps(found):.40}, so it is not a {kind}')
    return field(content, "format", int)
