# SPDX-License-Identifier: GPL-2.0-or-later
"""Converts between a VmConfig and the options of `amdvi-lab run`."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from amdvi_lab.vm.config import OPTIONS, VmConfig
from amdvi_lab.vm.validation import check_trace_options


def add_options(parser: ArgumentParser) -> None:
    for option in OPTIONS.values():
        option.add_to(parser)


def config_of(parsed: Namespace) -> VmConfig:
    config = VmConfig(**{name: option.read(parsed) for name, option in OPTIONS.items()})
    check_trace_options(config, has_trace=bool(config.trace))
    return config


def options_of(config: VmConfig) -> list[str]:
    """The options with which `run` boots the same guest."""
    if config.has_trace_options and not config.trace:
        # A checked Vm keeps a trace in a temporary file, but `run` needs a name for it.
        config = replace(config, trace="run.trace")
    return [
        word
        for name, option in OPTIONS.items()
        if (value := getattr(config, name)) != option.default
        for word in option.words(value)
    ]
