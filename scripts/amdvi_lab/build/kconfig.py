# SPDX-License-Identifier: GPL-2.0-or-later
"""What a user gives to `--kconfig`, as a fragment for Kconfig."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from amdvi_lab.errors import UsageError

MAX_FILE_BYTES = 1 << 20
SETTING = re.compile(r"(?:CONFIG_)?([A-Z0-9]\w*)\s*=\s*(.*)")
UNSET = re.compile(r"#\s*CONFIG_(\w+)\s+is\s+not\s+set\b.*")
# Anything else is a string whose quotes the shell has eaten.
BARE_VALUE = re.compile(r'([ymn]|-?\d+|0x[0-9a-fA-F]+|"(?:\\.|[^"\\])*")(?:\s+#.*)?')


def _line(text: str) -> str | None:
    if unset := UNSET.fullmatch(text):
        return f"CONFIG_{unset[1]}=n\n"
    if not (setting := SETTING.fullmatch(text)):
        return None
    name, value = setting.groups()
    bare = BARE_VALUE.fullmatch(value)
    return f"CONFIG_{name}={bare[1]}\n" if bare else f'CONFIG_{name}="{value}"\n'


def _file(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"--kconfig takes OPTION=VALUE or a file: {path}: {error.strerror}"
        ) from None
    except UnicodeDecodeError:
        raise UsageError(f"--kconfig: {path} is not UTF-8 text") from None
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"--kconfig: {path} is larger than a config may be: 1 MiB")

    lines = []
    for number, text in enumerate(map(str.strip, content.splitlines()), 1):
        if line := _line(text):
            lines.append(line)
        elif text and not text.startswith("#"):
            raise UsageError(f"--kconfig: line {number} of {path} is not OPTION=VALUE")
    return "".join(lines)


@dataclass(frozen=True)
class UserOptions:
    fragment: str = ""  # all of them
    # Those given as OPTION=VALUE: the build fails if Kconfig drops one. A file's options are not
    # among them, since a file may be a whole .config with many options that no longer exist.
    required: str = ""

    def __bool__(self) -> bool:
        return bool(self.fragment)


NONE = UserOptions()


def read(items: Sequence[str]) -> UserOptions:
    lines = [(item, _line(item.strip())) for item in items]
    return UserOptions(
        "".join(line or _file(Path(item).expanduser()) for item, line in lines),
        "".join(line or "" for _, line in lines),
    )
