# SPDX-License-Identifier: GPL-2.0-or-later
"""`amdvi-lab explain`, and the page that it prints from."""

import tomllib

from amdvi_lab import rules
from amdvi_lab.cli import make_parser
from amdvi_lab.paths import CHECKOUT
from lab import error_line, lab


def test_each_rule_has_its_paragraph():
    missing = [name for name in rules.all_rules() if not rules.paragraphs().get(name)]
    assert not missing, f"add a heading ### `{missing[0]}` and a paragraph to docs/rules.md"
    assert set(rules.paragraphs()) == set(rules.all_rules())


def test_list_has_each_row_of_the_table():
    rows = sum(line[:1].isalpha() for line in rules.TABLE.read_text().splitlines())
    lines = lab("explain").stdout.decode().splitlines()
    assert [line.split()[0] for line in lines[rows:]] == ["kernel-warning"]
    assert "stale-use finding A device was served from" in " ".join(" ".join(lines).split())


def test_paragraph_is_plain_text():
    text = " ".join(lab("explain", "software-bit").stdout.decode().split())
    assert "the mark of a morsel's mount. Xen" in text
    assert text.endswith("c2ba3db31e. A finding: it fails the run.")


def test_unknown_rule():
    assert "did you mean stale-use?" in error_line(lab("explain", "staleuse"), 2)


def test_users_rule_needs_no_paragraph(tmp_path, monkeypatch, capsys):
    row = "whole-flush finding protocol/whole-flush.c A driver flushes a whole address space\n"
    (table := tmp_path / "rules.txt").write_text(rules.TABLE.read_text() + row)
    monkeypatch.setattr(rules, "TABLE", table)
    monkeypatch.setattr(rules, "all_rules", rules.all_rules.__wrapped__)
    options = make_parser().parse_args(["explain", "whole-flush"])
    assert options.handler(options) == 0
    assert "A driver flushes a whole address space" in capsys.readouterr().out


def test_wheel_has_what_explain_reads():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    included = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    for source in (str(rules.MANUAL.relative_to(CHECKOUT)), "hw"):
        assert included[source] == f"amdvi_lab/sources/{source}"
