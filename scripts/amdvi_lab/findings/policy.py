# SPDX-License-Identifier: GPL-2.0-or-later
"""Applies `--fail-on`, `--warn` and `--suppressions` to the checker's findings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from amdvi_lab import rules
from amdvi_lab.errors import UsageError
from amdvi_lab.findings import blame
from amdvi_lab.text.units import format_size
from amdvi_lab.trace import repeats
from amdvi_lab.trace.reader import Trace
from amdvi_lab.trace.records import Finding

ALL = "all"
MAX_FILE_SIZE = 1 << 20
SUPPRESSION = re.compile(r"([\w*?\[\]!-]+)\s*:\s*([\w*?\[\]!.$:<>~-]+)")


@dataclass(frozen=True)
class Suppression:
    """One RULE:FUNCTION line of a suppressions file. Both parts are globs."""

    rule: str
    function: str

    def matches(self, finding: Finding) -> bool:
        if finding.rule in repeats.UNKNOWN_RULES or not fnmatchcase(finding.rule, self.rule):
            return False
        names = {frame.function for frame in blame.implicated(finding)}
        # A compiler's copy of a function has a suffix, such as ".isra.0".
        names |= {name.partition(".")[0] for name in names}
        return any(fnmatchcase(name, self.function) for name in names or {""})


def _parse_line(line: str) -> Suppression:
    if not (match := SUPPRESSION.fullmatch(line)):
        raise ValueError(f"expected RULE:FUNCTION, such as stale-entry:my_*, not {line[:60]!r}")
    rule = match[1].lower()
    if not any(fnmatchcase(name, rule) for name in rules.all_rules()):
        raise ValueError(rules.unknown(match[1]))
    return Suppression(rule, match[2])


def read_suppressions(path: Path) -> list[Suppression]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise UsageError(f"--suppressions: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"--suppressions: {path} is not UTF-8 text") from None
    if len(text) > MAX_FILE_SIZE:
        raise UsageError(f"--suppressions: {path} is longer than {format_size(MAX_FILE_SIZE)}")

    found = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if content := line.partition("#")[0].strip():
                found.append(_parse_line(content))
        except ValueError as error:
            raise UsageError(f"{path}:{number}: {error}") from None
    return found


def _rule_names(given: Sequence[str], flag: str) -> frozenset[str]:
    texts = [given] if isinstance(given, str) else given
    names = [name.strip().lower() for text in texts for name in text.split(",")]
    for name in names:
        if name != ALL and name not in rules.all_rules():
            raise UsageError(f"{flag}: {rules.unknown(name)}")
    return frozenset(names)


@dataclass(frozen=True)
class Sorted:
    findings: list[Finding] = field(default_factory=list)  # those that fail the run
    warnings: list[Finding] = field(default_factory=list)
    suppressed: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Policy:
    fail_on: frozenset[str] = frozenset()
    warn: frozenset[str] = frozenset()
    suppressions: tuple[Suppression, ...] = ()
    allows_unchecked: bool = False

    @classmethod
    def of(
        cls,
        fail_on: Sequence[str] = (),
        warn: Sequence[str] = (),
        suppressions: Path | str | None = None,
        allow_unchecked: bool = False,
    ) -> Self:
        """Makes a Policy from the values of the command-line options with these names."""
        known = read_suppressions(Path(suppressions)) if suppressions else ()
        named = _rule_names(fail_on, "--fail-on"), _rule_names(warn, "--warn")
        return cls(*named, tuple(known), allow_unchecked)

    def refuse_idle_rules(self, *, has_sanitizer: bool) -> None:
        """Refuses to name a rule that does not run, since it would seem to have found nothing."""
        for flag, names in (("--fail-on", self.fail_on), ("--warn", self.warn)):
            if not has_sanitizer and (idle := sorted(filter(rules.needs_sanitizer, names))):
                raise UsageError(f"{flag} {idle[0]} needs a run with --check-dma")

    def _opts_in(self, rule: str) -> bool:
        return ALL in self.warn or rule in self.warn | self.fail_on

    def sort(self, found: Iterable[Finding]) -> Sorted:
        result = Sorted()
        for finding in found:
            if any(suppression.matches(finding) for suppression in self.suppressions):
                result.suppressed.append(finding)
            elif finding.warning and not self.fail_on & {ALL, finding.rule}:
                result.warnings.append(finding)
            else:
                result.findings.append(replace(finding, warning=False))
        return result

    def findings_in(self, trace: Trace) -> list[Finding]:
        """The trace's findings and warnings. Opt-in warnings are left out unless asked for."""
        return [*repeats.fold(trace), *repeats.fold_warnings(trace, self._opts_in)]
