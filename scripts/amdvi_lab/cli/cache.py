# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab cache`: carrying finished builds to another machine."""

from argparse import Namespace

from amdvi_lab import output
from amdvi_lab.build import RECIPES, recipes_named
from amdvi_lab.cli.parser import Commands
from amdvi_lab.text.messages import say
from amdvi_lab.vm.options import path


def add(commands: Commands) -> None:
    actions = Commands(commands.add("cache", None, "carry finished builds in a file"), "ACTION")
    option = actions.add("export", _export, "build if need be, and write the file").add_argument
    option("file", type=path, metavar="FILE")
    option("what", nargs="*", metavar="|".join(RECIPES), help="default: the first three")
    option = actions.add("import", _import, "take the builds that fit these sources").add_argument
    option("file", type=path, metavar="FILE")


def _export(options: Namespace) -> int:
    from amdvi_lab.build import bundle

    recipes = recipes_named(options.what)
    output.check(options.file)
    # Build first, or a build's OSError would be reported as an error in writing the file.
    for recipe in recipes:
        recipe.ensure()
    with output.writing(options.file) as file:
        bundle.write(recipes, file)
    return 0


def _import(options: Namespace) -> int:
    from amdvi_lab.build import bundle

    say(f"imported {', '.join(bundle.install(options.file))}")
    return 0
