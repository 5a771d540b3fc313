# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs the steps unmutated, to see which mutants each reaches, and then once for each mutant."""

import re
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path
from threading import Event

from amdvi_lab.bench.mutants.generator import Mutant
from amdvi_lab.bench.mutants.load import OWN_RIGS, RIGS, config_for
from amdvi_lab.bench.rows import Row
from amdvi_lab.errors import LabError, LostVm, TimedOut
from amdvi_lab.exercise.plan import BOOT, Rig
from amdvi_lab.exercise.runner import perform
from amdvi_lab.exercise.steps import Step
from amdvi_lab.findings.causes import by_cause
from amdvi_lab.findings.text import format_finding, summary_of
from amdvi_lab.guests.symbols import Symbols
from amdvi_lab.text.messages import indented_tail, say
from amdvi_lab.trace import Finding
from amdvi_lab.vm import Vm

CHOSEN, VISITS = "/sys/module/mutants/parameters/chosen", "/proc/iommu-mutants"
REACHED = re.compile(r"mutant reached at (\w+) from (\w+)")
SHOWN_FRAME = re.compile(r"(\w+) \S+:\d+")
WORD = re.compile(r"\w+")

# Some hundred steps reach a mutant in a map or an unmap. It gets only this many, on so many rigs.
MAX_STEPS, MAX_RIGS = 16, 4
# A step hangs if it takes this many times as long as it does with no mutant, and this much more.
HANG_FACTOR, HANG_SECONDS = 4, 10


def shown_functions(finding: Finding) -> list[str]:
    """The functions in the finding's short text: in a stack, or among what ran after the store."""
    text = format_finding(finding)
    return [
        *SHOWN_FRAME.findall(text),
        *(name for name in finding.ran if name in WORD.findall(text)),
    ]


def _signature(finding: Finding) -> str:
    return " ".join([finding.rule, finding.title, summary_of(finding)])


def _preference(step: Row) -> tuple[bool, bool]:
    """Those of `exercise` come first. A boot is slow, and a restart is a boot too."""
    return step["is_own"], step["boots"]


def plan(mutant: Mutant, survey: Sequence[Row]) -> dict[str, list[Row]]:
    """By rig, the steps to run. It takes from each rig in turn, and keeps the steps' order."""
    reaching = [step for step in survey if mutant.name in step["reaches"]]
    best = min(map(_preference, reaching), default=None)
    by_rig: dict[str, list[Row]] = {}
    for step in reaching:
        if _preference(step) == best:
            by_rig.setdefault(step["rig"], []).append(step)

    # Only a restart shows what the boot does about an earlier kernel's state.
    rigs = sorted(by_rig, key=lambda rig: not (by_rig[rig][0]["boots"] and len(by_rig[rig]) > 1))
    turns = chain.from_iterable(zip_longest(*(by_rig[rig] for rig in rigs[:MAX_RIGS])))
    chosen = [*filter(None, turns)][:MAX_STEPS]
    return {rig: [step for step in chosen if step["rig"] == rig] for rig in rigs[:MAX_RIGS]}


@dataclass
class _Run:
    """What one guest did. It stops at the first finding."""

    step: str = BOOT.name  # the last
    findings: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    # The site's address, and the return address of its function
    visits: set[tuple[int, int]] = field(default_factory=set)
    # How a step failed, or the guest crashed or hung
    ending: str | None = None


@dataclass(frozen=True)
class Bench:
    mutants: Sequence[Mutant]
    kernel: Path
    cancel: Event

    def _vm(self, rig: Rig, *parameters: str, cold: bool) -> Vm:
        config = config_for(rig, self.kernel, *parameters, cold=cold)
        return Vm(config, cancel=self.cancel, keeps_trace=False)

    def survey(self) -> Iterator[Row]:
        """With no mutant on: for each step, the mutants that it reaches and what is found."""
        for rig in RIGS:
            say(f"mutants: running the load of '{rig.name}' with none on")
            with self._vm(rig, cold=True) as vm:
                yield from (self._survey_step(vm, rig, step) for step in (BOOT, *rig.steps))

    def _survey_step(self, vm: Vm, rig: Rig, step: Step) -> Row:
        kernels, start = vm.boots, time.monotonic()
        if failure := perform(vm, step).failure:
            message = f"{rig.name}/{step.name} fails with no mutant on"
            raise LabError(message, indented_tail(failure, 10))
        seconds, findings = time.monotonic() - start, vm.take_findings()
        # Reading the list also empties it.
        visited = {int(number) for number in vm.run("cat", VISITS).stdout.split()}
        return {
            "rig": rig.name,
            "step": step.name,
            "is_own": rig in OWN_RIGS,
            "boots": step is BOOT or vm.boots > kernels,
            "seconds": seconds,
            "reaches": [mutant.name for mutant in self.mutants if mutant.number in visited],
            "findings": [*map(format_finding, findings)],
            "signatures": [*map(_signature, (*findings, *vm.take_warnings()))],
        }

    def _run(self, mutant: Mutant, rig: Rig, steps: list[Row], usual: Collection[str]) -> _Run:
        """It ignores findings with a `usual` signature, which occur with no mutant."""

        def unusual(found: Sequence[Finding]) -> list[Finding]:
            return [finding for finding in found if _signature(finding) not in usual]

        at_boot = [f"mutants.chosen={mutant.number}"] if steps[0]["boots"] else []
        # A mistake at the boot may show only in what follows it.
        steps = steps if len(steps) > 1 or not at_boot else [*steps, {"step": rig.steps[0].name}]
        by_name = {step.name: step for step in (BOOT, *rig.steps)}
        vm, run, console = self._vm(rig, *at_boot, cold=bool(at_boot)), _Run(), ""
        try:
            with vm:
                try:
                    vm.run("sh", "-c", f"echo {mutant.number} >{CHOSEN}")
                    for step in steps:
                        run.step = step["step"]
                        patience = HANG_FACTOR * step.get("seconds", 1) + HANG_SECONDS
                        failure = perform(vm, by_name[run.step], patience).failure
                        run.ending = run.ending or failure or None
                        run.findings = unusual(vm.take_findings())
                        if run.findings:
                            break
                except (LostVm, TimedOut) as error:
                    run.ending = error.message if isinstance(error, LostVm) else "the guest hangs"
                    run.findings = unusual(vm.take_findings())
                console = vm.console_text()
        except (LostVm, TimedOut) as error:
            if not at_boot and not console:
                raise
            run.ending = error.message
        run.findings = by_cause(run.findings + unusual(vm.findings))
        run.warnings = unusual(vm.result.warnings if vm.result else [])
        run.visits = {(int(site, 16), int(back, 16)) for site, back in REACHED.findall(console)}
        return run

    def _compiled_names(self, mutant: Mutant, run: _Run) -> tuple[set[str], set[str]]:
        """The mutated function, which a macro may have renamed, and its callers."""
        # A return address may already belong to the next line.
        calls = [(site - 1, back - 1) for site, back in run.visits]
        symbols = Symbols(self.kernel.with_name("vmlinux"))
        frames = symbols.look_up({at for pair in calls for at in pair})
        stacks = [frames[site] + frames[back] for site, back in calls]
        return {mutant.function, *(s[0].function for s in stacks)}, {s[1].function for s in stacks}

    def judge(self, mutant: Mutant, survey: Sequence[Row]) -> Row:
        """Its outcome is `unreached`, `survived`, `caught` or `named`."""
        usual = {signature for step in survey for signature in step["signatures"]}
        row: Row = {"outcome": "unreached"}
        for name, steps in plan(mutant, survey).items():
            rig = next(rig for rig in RIGS if rig.name == name)
            run = self._run(mutant, rig, steps, usual)
            row["in_exercise"] = rig not in OWN_RIGS
            if run.visits or run.ending:
                row["outcome"] = "survived"
            if run.warnings:
                row["warning"] = run.warnings[0].rule
            if findings := run.findings:
                own, callers = self._compiled_names(mutant, run)
                is_named = (own | callers) & {*shown_functions(findings[0])}
                return row | {
                    "outcome": "named" if is_named else "caught",
                    "in_summary": bool(own & {*SHOWN_FRAME.findall(summary_of(findings[0]))}),
                    "step": f"{rig.name}/{run.step}",
                    "rule": findings[0].rule,
                    "findings": len(findings),
                    "first_finding": format_finding(findings[0]),
                }
            if run.ending:
                return row | {"ending": run.ending}
        return row
