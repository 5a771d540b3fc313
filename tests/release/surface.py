# SPDX-License-Identifier: GPL-2.0-or-later
"""What users can rely on outside Python, as one fact a line: `SUBJECT: FACT`.

The facts are so small that an addition only adds lines, while a removal or a change loses one.
So the checkout is compatible with a release if it still gives each line of the release's.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile

from amdvi_lab import build
from amdvi_lab.cli import make_parser
from amdvi_lab.paths import CHECKOUT

DEVICES = ("amd-iommu-shared", "dma-probe", "vfio-user-pci")


def _output(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, check=True, **options).stdout


def command_line(parser=None, command="amdvi-lab"):
    actions = (parser or make_parser())._actions
    positionals = [action for action in actions if not action.option_strings]

    def names(action):
        return action.option_strings or [f"argument {positionals.index(action) + 1}"]

    # argparse calls an argument required even if it may be given no values.
    needed = [names(a)[-1] for a in actions if a.required and a.nargs not in ("*", "...")]
    yield f"{command}: needs {', '.join(needed) or 'nothing'}"
    for action in actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from command_line(subparser, f"{command} {name}")
            continue
        for name in names(action):
            yield f"{command} {name}: takes {1 if action.nargs is None else action.nargs}"
            yield from (f"{command} {name}: may be {choice}" for choice in action.choices or ())
            if isinstance(action, argparse._AppendAction):
                yield f"{command} {name}: may be repeated"


def make_targets():
    listing = _output("make", "--no-print-directory", "help", cwd=CHECKOUT)
    return [f"make {line.split()[0]}: exists" for line in listing.splitlines()]


def pytest_plugin():
    def ask(option):
        with tempfile.TemporaryDirectory() as empty:
            pytest = sys.executable, "-m", "pytest", "-p", "amdvi_lab.pytest_plugin"
            return _output(*pytest, "--color=no", option, cwd=empty)

    group = ask("--help").partition("\namdvi-lab:\n")[2].partition("\n\n")[0]
    for name, value in re.findall(r"(?m)^  (--[\w-]+)(=?)", group):
        yield f"option {name}: takes {len(value)}"
    for name in re.findall(r"(?m)^(\w+) .*amdvi_lab/", ask("--fixtures")):
        yield f"fixture {name}: exists"
    for name in re.findall(r"(?m)^@pytest\.mark\.(\w+)", ask("--markers")):
        yield f"marker {name}: exists"


def _ask_qemu(*requests):
    """Each request is a command and its arguments."""
    script = [("qmp_capabilities", {}), *requests, ("quit", {})]
    lines = "".join(json.dumps({"execute": name, "arguments": a}) + "\n" for name, a in script)
    options = "-M q35 -S -nodefaults -display none -device amd-iommu-shared -qmp stdio"
    said = _output(build.artifact("qemu"), *options.split(), input=lines, timeout=60)
    answers = [json.loads(line) for line in said.splitlines()]
    assert not [answer for answer in answers if "error" in answer]
    return [answer["return"] for answer in answers if "return" in answer][1 : len(requests) + 1]


def device_properties():
    answers = _ask_qemu(*(("device-list-properties", {"typename": name}) for name in DEVICES))
    for device, properties in zip(DEVICES, answers, strict=True):
        for found in properties:
            default = json.dumps(found.get("default-value"))
            yield f"{device}.{found['name']}: is {found['type']} = {default}"


def _members(schema, name, subject):
    kind = schema[name]
    if kind["meta-type"] == "array":
        yield from _members(schema, kind["element-type"], f"{subject}[]")
    elif kind["meta-type"] == "object":
        for member in kind["members"]:
            path = f"{subject}.{member['name']}"
            yield f"{path}: is {'optional' if 'default' in member else 'always there'}"
            yield from _members(schema, member["type"], path)
    else:
        yield f"{subject}: is {kind.get('json-type', 'string')}"


def monitor():
    entries, counters, listing = _ask_qemu(
        ("query-qmp-schema", {}),
        ("query-amd-iommu-counters", {}),
        ("human-monitor-command", {"command-line": "help info"}),
    )
    schema = {entry["name"]: entry for entry in entries}
    for name, command in sorted(schema.items()):
        if "amd-iommu" in name and command["meta-type"] == "command":
            arguments = schema[command["arg-type"]]["members"]
            needed = [member["name"] for member in arguments if "default" not in member]
            yield f"{name}: needs {', '.join(needed) or 'nothing'}"
            yield from _members(schema, command["arg-type"], f"{name} arguments")
            yield from _members(schema, command["ret-type"], f"{name} result")
    yield from (f"counter {counter['name']}: exists" for counter in counters)
    yield from (f"{name}: exists" for name in re.findall(r"info amd-iommu-[\w-]+", listing))
