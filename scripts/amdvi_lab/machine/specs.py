# SPDX-License-Identifier: GPL-2.0-or-later
"""Devices as a user asks for them: after `--device`, or in the TOML file of `--machine`."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from amdvi_lab.errors import UsageError

FORMAT = 1
MAX_FILE_BYTES = 1 << 16
KEY = re.compile(r"[\w-]+", re.ASCII)
# As in QEMU's options, two commas stand for one.
WORD = re.compile(r"(?:,,|[^,])+")


@dataclass(frozen=True)
class DeviceSpec:
    """One device as the user wrote it. `catalogue.make` turns it into a Device."""

    name: str  # a key of catalogue.KINDS
    settings: Mapping[str, str]
    origin: str  # where the user wrote it, for error messages
    folder: Path = Path()  # where its relative paths start

    @classmethod
    def parse(cls, text: str) -> Self:
        origin = f"--device {text}"
        name, *words = [word.replace(",,", ",") for word in WORD.findall(text)] or [""]
        settings: dict[str, str] = {}
        for word in words:
            key, equals, value = (part.strip() for part in word.partition("="))
            if not equals or not KEY.fullmatch(key):
                raise UsageError(f"{origin}: '{word}' is not KEY=VALUE")
            if key in settings:
                raise UsageError(f"{origin}: it has {key}= twice")
            settings[key] = value
        return cls(name.strip(), settings, origin)


def _load(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UsageError(f"{path} is larger than a machine file may be: 64 KiB")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"--machine: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not TOML: {error}") from None


def _spec_of(table: dict[str, Any], origin: str, folder: Path) -> DeviceSpec:
    settings = {}
    for key, value in table.items():
        if not KEY.fullmatch(key) or not isinstance(value, str | int):
            raise UsageError(f"{origin}: {key!r} must be a string, a whole number, true or false")
        if key == "addr" and not isinstance(value, str):
            raise UsageError(f'{origin}: addr must be a string, such as "09.0"')
        settings[key] = ("off", "on")[value] if isinstance(value, bool) else str(value)
    if "name" not in settings:
        raise UsageError(f"{origin} has no name")
    name = settings.pop("name")
    return DeviceSpec(name, settings, f"{origin} ({name})", folder)


def read(path: Path) -> list[DeviceSpec]:
    content = _load(path)
    if (version := content.pop("format", FORMAT)) != FORMAT:
        raise UsageError(f"{path} has format {version!r}, and this version reads {FORMAT}")
    tables = content.pop("device", [])
    if content:
        raise UsageError(f"{path} has {next(iter(content))!r}, but may only have [[device]] tables")
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise UsageError(f"{path}: each device must start with [[device]]")
    return [
        _spec_of(table, f"{path}: device {n}", path.parent) for n, table in enumerate(tables, 1)
    ]
