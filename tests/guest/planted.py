# SPDX-License-Identifier: GPL-2.0-or-later
"""Where each planted bug is. A point release of Linux may rename the function around it."""

import re
from functools import cache

from amdvi_lab.build import kernel
from amdvi_lab.paths import locked

# In the kernel's style, only a function's braces are in the first column.
FUNCTION = re.compile(r"(?m)^(?:\w[^(\n;]*?)?\b(NS\(\w+\)|\w+)\([^;{}]*\)\n\{\n((?s:.*?))^\}")


@cache
def _functions():
    with locked(kernel.RECIPE.name):
        files = kernel.TREE.patched_files()
    files |= {name: path.read_bytes() for name, path in kernel.TREE.overlay().items()}
    driver = (text for name, text in files.items() if name.startswith("drivers/"))
    return [function for text in driver for function in FUNCTION.findall(text.decode())]


def function_with(bug):
    """The name of the function that `amd_iommu.planted_bug=BUG` changes."""
    switch = f"planted(PLANT_{bug.upper().replace('-', '_')})"
    (name,) = (name for name, body in _functions() if switch in body)
    return name


def pattern_for(bug):
    """The same as a regular expression. generic_pt compiles NS(name) to FORMAT_name."""
    return re.sub(r"NS\((\w+)\)", r"\\w+_\1", function_with(bug))
