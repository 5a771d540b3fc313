# SPDX-License-Identifier: GPL-2.0-or-later
"""Functions, statements and calls in C that has Linux's style.

A compiler's parser would not do: it takes the preprocessor to make sense of the kernel's loop
macros, and after that nothing is where it is in the file. Tree-sitter does not know those macros
either, and silently takes a call such as `kfree(container_of(p, struct s, m));` for a declaration.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

NOT_CODE = re.compile(
    r"""/\*.*?\*/ | //[^\n]* | ^\#(?:\\\n|[^\n])*
    | (?P<literal>"(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])')""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
BRACKET = re.compile(r"[][(){}]")
# generic_pt writes a name as NS(name), and that macro puts the format's name before it.
DEFINITION = re.compile(r"(?m)^(?:\w[^\n(]*?\b)?(?:\w*NS\()?(\w+)\)?\(([^;{}]*)\)\n\{")
# A function's, or that of a member of a table of operations
DECLARATION = re.compile(r"(?m)^(?:\w[^\n(]*?\b(\w+)|\t\w[^\n(]*\(\*(\w+)\))\(([^;{}]*)\)[;\n]")
CALL = re.compile(r"(?:\w+(?:->|\.))*(\w+)\(")
HEAD = re.compile(r"(if|for|while|switch|scoped_guard|\w*for_?each\w*) ?\(")
LABEL = re.compile(r"(?:case [^:]+|\w+):")
SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class Span:
    start: int
    end: int


@dataclass(frozen=True)
class Statement(Span):
    blocks: tuple[tuple["Statement", ...], ...] = ()  # such as the two branches of an `if`
    condition: Span | None = None  # of an `if`


@dataclass(frozen=True)
class Call(Span):
    callee: str
    arguments: tuple[Span, ...]


@dataclass(frozen=True)
class Function:
    name: str
    body: Statement


def _blank(match: re.Match[str]) -> str:
    blanks = re.sub(r"[^\n]", " ", match[0])
    return f"{match[0][0]}{blanks[2:]}{match[0][0]}" if match["literal"] else blanks


class Source:
    def __init__(self, text: str) -> None:
        # All is in its place, but comments, directives and the insides of literals are blank.
        self.code = NOT_CODE.sub(_blank, text)

    def text(self, span: Span) -> str:
        """On one line."""
        return " ".join(self.code[span.start : span.end].split())

    def line_of(self, span: Span) -> int:
        return self.code.count("\n", 0, span.start) + 1

    def functions(self) -> Iterator[Function]:
        for match in DEFINITION.finditer(self.code):
            yield Function(match[1], self._statement(match.end() - 1))

    def parameters(self) -> dict[str, list[str]]:
        """Their names, for each function that is declared or defined here."""
        return {
            name or member: re.findall(r"(\w+)\s*(?:,|$)", parameters)
            for name, member, parameters in DECLARATION.findall(self.code)
        }

    def calls(self, within: Span) -> Iterator[Call]:
        for match in CALL.finditer(self.code, within.start, within.end):
            end, at = self._after_brackets(match.end() - 1), match.end()
            arguments = []
            while at < end - 1:
                stop = self._find(",)", at)
                arguments.append(Span(self._skip_space(at), stop))
                at = stop + 1
            yield Call(match.start(), end, match[1], tuple(arguments))

    def _skip_space(self, at: int) -> int:
        space = SPACE.match(self.code, at)
        return space.end() if space else at

    def _after_brackets(self, opening: int) -> int:
        depth = 0
        for bracket in BRACKET.finditer(self.code, opening):
            depth += 1 if bracket[0] in "([{" else -1
            if not depth:
                return bracket.end()
        raise ValueError(f"the bracket in line {self.line_of(Span(opening, opening))} stays open")

    def _find(self, characters: str, at: int) -> int:
        """The first of them that is not within further brackets."""
        while self.code[at] not in characters:
            at = self._after_brackets(at) if self.code[at] in "([{" else at + 1
        return at

    def _block(self, at: int) -> tuple[tuple[Statement, ...], int]:
        """What a statement governs, with braces or without; and where that ends."""
        inner = self._statement(at := self._skip_space(at))
        return inner.blocks[0] if self.code[at] == "{" else (inner,), inner.end

    def _statement(self, start: int) -> Statement:
        if self.code[start] == "{":
            at, inner = start + 1, []
            while self.code[at := self._skip_space(at)] != "}":
                inner.append(self._statement(at))
                at = inner[-1].end
            return Statement(start, at + 1, (tuple(inner),))
        if head := HEAD.match(self.code, start):
            after_head = self._after_brackets(head.end() - 1)
            condition = Span(head.end(), after_head - 1) if head[1] == "if" else None
            block, end = self._block(after_head)
            if condition and re.match(r"else\b", self.code[(at := self._skip_space(end)) :]):
                other, end = self._block(at + len("else"))
                return Statement(start, end, (block, other), condition)
            return Statement(start, end, (block,), condition)
        if self.code.startswith("do {", start):
            block, end = self._block(start + len("do"))
            return Statement(start, self._find(";", end) + 1, (block,))
        if label := LABEL.match(self.code, start):
            return Statement(start, label.end())
        return Statement(start, self._find(";", start) + 1)


def statements_in(outer: Statement) -> Iterator[Statement]:
    """At any depth"""
    for block in outer.blocks:
        for statement in block:
            yield statement
            yield from statements_in(statement)


def path_to(span: Span, outer: Statement) -> Iterator[tuple[tuple[Statement, ...], Statement]]:
    """Each statement that holds `span`, after the block that it stands in, from the outside in."""
    for block in outer.blocks:
        for statement in block:
            if statement.start <= span.start < statement.end:
                yield block, statement
                yield from path_to(span, statement)
