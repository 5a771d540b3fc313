# SPDX-License-Identifier: GPL-2.0-or-later
"""Runs the load with no mutant on, to learn which step reaches which, and then with each on."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from amdvi_lab.bench.mutants.generator import Mutant
from amdvi_lab.bench.mutants.load import BOOT, RIGS, Rig
from amdvi_lab.bench.rows import Row
from amdvi_lab.errors import LabError, LostVm, TimedOut
from amdvi_lab.findings.causes import by_cause
from amdvi_lab.findings.text import format_finding, summary_of
from amdvi_lab.guests.symbols import Symbols
from amdvi_lab.text.messages import indented_tail, say
from amdvi_lab.trace import Finding
from amdvi_lab.vm import Vm

PARAMETERS = "/sys/module/mutants/parameters"
REACHED = re.compile(r"mutant reached at (\w+) from (\w+)")
SHOWN_FRAME = re.compile(r"(\w+) \S+:\d+")
WORD = re.compile(r"\w+")
# A step that takes longer hangs.
STEP_SECONDS = 40


def shown_functions(finding: Finding) -> list[str]:
    """The functions in the finding's short text: in a stack, or among what ran after the store."""
    text = format_finding(finding)
    return [
        *SHOWN_FRAME.findall(text),
        *(name for name in finding.ran if name in WORD.findall(text)),
    ]


def _signature(finding: Finding) -> str:
    return " ".join([finding.rule, finding.title, summary_of(finding)])


def plan(mutant: Mutant, survey: Sequence[Row]) -> dict[str, list[str]]:
    """By rig, the steps that reach it. Boots take long, so they count only if no script does."""
    reaching = [step for step in survey if mutant.name in step["reaches"]]
    steps: dict[str, list[str]] = {}
    for step in [step for step in reaching if step["step"] != BOOT] or reaching:
        steps.setdefault(step["rig"], []).append(step["step"])
    return steps


@dataclass(frozen=True)
class _Run:
    """What one guest did. It stops at the first finding."""

    step: str  # the last
    findings: list[Finding]
    warnings: list[Finding]
    visits: set[tuple[int, int]]  # the site's address, and the return address of its function
    ending: str | None  # if it crashed or hung


@dataclass(frozen=True)
class Bench:
    mutants: Sequence[Mutant]
    kernel: Path
    cancel: Event

    def _vm(self, rig: Rig, *parameters: str, cold: bool) -> Vm:
        config = replace(rig.config(self.kernel, *parameters), cold=cold)
        return Vm(config, cancel=self.cancel, keeps_trace=False)

    def survey(self) -> Iterator[Row]:
        """With no mutant on: for each step, the mutants that it reaches and what is found."""
        for rig in RIGS:
            say(f"mutants: running the load of '{rig.name}' with none on")
            with self._vm(rig, cold=True) as vm:
                yield from self._survey_steps(vm, rig, {BOOT: ""})
            with self._vm(rig, cold=False) as vm:
                yield from self._survey_steps(vm, rig, dict(rig.steps))

    def _survey_steps(self, vm: Vm, rig: Rig, steps: dict[str, str]) -> Iterator[Row]:
        def visits() -> list[str]:
            return vm.get(f"{PARAMETERS}/visits").decode().split(",")

        after = ["0"] * (len(self.mutants) + 1) if BOOT in steps else visits()
        for step, script in steps.items():
            if (result := vm.run("sh", "-ec", script, check=False)).status:
                complaint = indented_tail(result.stderr.decode(errors="replace"), 10)
                raise LabError(f"{rig.name}/{step} fails with no mutant on", complaint)
            findings, before, after = vm.take_findings(), after, visits()
            yield {
                "rig": rig.name,
                "step": step,
                "reaches": [m.name for m in self.mutants if before[m.number] != after[m.number]],
                "findings": [*map(format_finding, findings)],
                "signatures": [*map(_signature, (*findings, *vm.take_warnings()))],
            }

    def _run(self, mutant: Mutant, rig: Rig, steps: list[str], usual: Collection[str]) -> _Run:
        """Runs the steps.

        It ignores findings with a `usual` signature, which occur with no mutant.
        """
        at_boot = [f"mutants.chosen={mutant.number}"] if steps == [BOOT] else []
        findings: list[Finding] = []
        step, ending, console = steps[0], None, ""

        def unusual(found: Sequence[Finding]) -> list[Finding]:
            return [finding for finding in found if _signature(finding) not in usual]

        vm = self._vm(rig, *at_boot, cold=bool(at_boot))
        try:
            with vm:
                try:
                    for step in steps:
                        script = f"echo {mutant.number} >{PARAMETERS}/chosen\n"
                        script += rig.steps.get(step, "")
                        vm.run("sh", "-c", script, check=False, timeout=STEP_SECONDS)
                        if findings := unusual(vm.take_findings()):
                            break
                except (LostVm, TimedOut) as error:
                    ending = error.message if isinstance(error, LostVm) else "the guest hangs"
                    findings = unusual(vm.take_findings())
                console = vm.console_text()
        except (LostVm, TimedOut) as error:
            if not at_boot and not console:
                raise
            ending = error.message
        warnings = unusual(vm.result.warnings if vm.result else [])
        visits = {(int(site, 16), int(back, 16)) for site, back in REACHED.findall(console)}
        return _Run(step, by_cause(findings + unusual(vm.findings)), warnings, visits, ending)

    def _at_fault(self, visits: Collection[tuple[int, int]]) -> set[str]:
        """The mutated function as it was compiled, and its callers, be it inlined or not."""
        # A return address may already belong to the next line.
        calls = [(site - 1, back - 1) for site, back in visits]
        symbols = Symbols(self.kernel.with_name("vmlinux"))
        frames = symbols.look_up({at for pair in calls for at in pair})
        return {str(f.function) for site, back in calls for f in (frames[site] + frames[back])[:2]}

    def judge(self, mutant: Mutant, survey: Sequence[Row]) -> Row:
        """Its outcome is `unreached`, `survived`, `caught` or `named`."""
        usual = {signature for step in survey for signature in step["signatures"]}
        steps = plan(mutant, survey)
        row: Row = {"outcome": "unreached"}
        for rig in (rig for rig in RIGS if rig.name in steps):
            run = self._run(mutant, rig, steps[rig.name], usual)
            if run.visits or run.ending:
                row["outcome"] = "survived"
            if run.ending:
                row["ending"] = run.ending
            if run.warnings:
                row["warning"] = run.warnings[0].rule
            if findings := run.findings:
                at_fault = {mutant.function, *self._at_fault(run.visits)}
                return row | {
                    "outcome": "named" if at_fault & {*shown_functions(findings[0])} else "caught",
                    "in_summary": bool(at_fault & {*SHOWN_FRAME.findall(summary_of(findings[0]))}),
                    "step": f"{rig.name}/{run.step}",
                    "rule": findings[0].rule,
                    "findings": len(findings),
                    "first_finding": format_finding(findings[0]),
                }
        return row
