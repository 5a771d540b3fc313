# SPDX-License-Identifier: GPL-2.0-or-later
"""Outcomes in JUnit's XML, which CI services show."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from amdvi_lab.exercise.ktap import problems_of
from amdvi_lab.exercise.runner import Outcome
from amdvi_lab.findings.result import Result
from amdvi_lab.findings.text import format_finding
from amdvi_lab.text.escaping import printable, printable_lines


def _add_case(suite: Element, outcome: Outcome) -> None:
    rig, _, step = outcome.name.partition("/")
    case = SubElement(suite, "testcase", classname=rig, name=step, time=f"{outcome.seconds:.3f}")
    if not outcome.is_ok:
        parts = *map(format_finding, outcome.findings), printable_lines(outcome.failure)
        failure = SubElement(case, "failure", message=problems_of(outcome)[0])
        failure.text = "\n\n".join(filter(None, parts))
    elif outcome.skip_reason:
        SubElement(case, "skipped", message=printable(outcome.skip_reason))


def document(outcomes: Sequence[Outcome], result: Result) -> bytes:
    """An inconclusive run gets one more case, with an error, so that it cannot look clean."""
    suite = Element("testsuite", name="amdvi-lab exercise")
    for outcome in outcomes:
        _add_case(suite, outcome)
    if result.is_inconclusive:
        case = SubElement(suite, "testcase", classname="checker", name="everything-was-checked")
        SubElement(case, "error", message=printable(result.summary))

    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib |= {name: str(len(suite.findall(f".//{tag}"))) for name, tag in counted.items()}
    suite.set("time", f"{sum(outcome.seconds for outcome in outcomes):.3f}")
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True))
