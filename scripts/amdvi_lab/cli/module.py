# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab module`"""

from argparse import Namespace

from amdvi_lab.build import kconfig
from amdvi_lab.build.prebuilt import suite_in
from amdvi_lab.cli.parser import Commands
from amdvi_lab.errors import UsageError
from amdvi_lab.vm.config import OPTIONS, VmConfig
from amdvi_lab.vm.options import path
from amdvi_lab.vm.validation import check_choice_of_kernel

# These fields of VmConfig choose a kernel to build. `run` has the same options.
FIELDS = "debug_kernel", "kernel_tree", "parts", "kconfig"


def add(commands: Commands) -> None:
    text = "build a module for the kernel that `run` boots with the same options"
    parser = commands.add("module", _build, text)
    parser.add_argument("folder", type=path, metavar="DIR")
    parser.add_argument("--kernel", type=path, metavar="debian:SUITE", help="for Debian's kernel")
    for name in FIELDS:
        OPTIONS[name].add_to(parser)


def _build(options: Namespace) -> int:
    from amdvi_lab.build import headers, module

    config = VmConfig(
        kernel=options.kernel, **{name: OPTIONS[name].read(options) for name in FIELDS}
    )
    check_choice_of_kernel(config)
    suite = suite_in(config.kernel) if config.kernel else None
    if config.kernel and not suite:
        raise UsageError("--kernel takes debian:SUITE; for another kernel, use --kernel-tree")
    folder = options.folder.resolve()
    if not any((folder / name).is_file() for name in ("Kbuild", "Makefile")):
        raise UsageError(f"{folder} has no Kbuild file, such as one with `obj-m += mine.o`")

    settings = kconfig.read(config.kconfig)
    if suite:
        headers.build_module(folder, suite)
    elif config.kernel_tree:
        module.build_for_tree(folder, config.kernel_tree, config.parts, settings)
    else:
        module.build_for_ours(folder, settings, debug=config.debug_kernel)
    print(*sorted(folder.rglob("*.ko")), sep="\n")
    return 0
