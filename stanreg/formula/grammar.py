"""R's tokens and precedence, on formulae's scanner and parser."""

import re

from formulae.parser import Parser
from formulae.scanner import Scanner

from stanreg.core.errors import FormulaError, LimitError
from stanreg.core.limits import MAX_NESTING
from stanreg.formula.nodes import (
    BINARY,
    COMPARISONS,
    ESCAPES,
    IDENTIFIER,
    KEYWORDS,
    UNARY,
    Binary,
    Call,
    Literal,
    Name,
    Node,
    Paren,
    Unary,
)

_TOKEN = re.compile(
    rf"""(?P<space>\s+)
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    | (?P<name>{IDENTIFIER}(?:::{IDENTIFIER})?)
    | (?P<quoted>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)+`)
    | (?P<operator>%in%|%/%|%%|\*\*|\|\||&&|[=!<>]=|[-+*/^:~|&!<>=(),])""",
    re.VERBOSE | re.DOTALL,
)
_ODD_NAME = "Put a name that has spaces or symbols in backquotes, as in `my var`."
_HINTS = {
    **dict.fromkeys("\"'`", "The quote is never closed."),
    "%": "The operators with % are %in%, %% and %/%.",
    "$": "Name the column alone, without its table.",
    "{": "Write arithmetic inside I(), as in I(x + z).",
}
#: How many characters an error shows before a token, of it, and after it.
_SHOWN_BEFORE = 60
_SHOWN_TOKEN = 40
_SHOWN_AFTER = 30


def _marked(text: str, start: int, end: int, problem: str) -> FormulaError:
    """An error that shows the text around a token, with the token underlined."""
    before = text[:start]
    if start > _SHOWN_BEFORE:
        before = "..." + before[-_SHOWN_BEFORE:]
    token = text[start:end][:_SHOWN_TOKEN]
    line = re.sub(r"\s", " ", before + text[start : start + len(token) + _SHOWN_AFTER])
    return FormulaError(f"{problem}\n  {line}\n  {' ' * len(before)}{'^' * max(len(token), 1)}")


def _unescape(match: re.Match[str]) -> str:
    escape = match[1]
    if len(escape) > 1:  # u and four hexadecimal digits
        return chr(int(escape[1:], 16))
    return ESCAPES.get(escape, escape)


class RScanner(Scanner):
    """Makes tokens of kind NAME and LITERAL, and one kind for each operator."""

    def __init__(self, code: str) -> None:
        super().__init__(code)
        self.spans: list[tuple[int, int]] = []

    def add_token(self, kind: str, literal: object = None) -> None:
        super().add_token(kind, literal)
        self.spans.append((self.start, self.current))

    def scan_token(self) -> None:
        match = _TOKEN.match(self.code, self.start)
        if match is None:
            char = self.peek()
            problem = f"Cannot read {char!r}. {_HINTS.get(char, _ODD_NAME)}"
            raise _marked(self.code, self.start, self.start + 1, problem)
        self.current = match.end()
        text = match[0]
        if match.lastgroup == "number":
            self.add_token("LITERAL", float(text.removesuffix("L")))
        elif text in KEYWORDS:
            self.add_token("LITERAL", KEYWORDS[text])
        elif match.lastgroup == "name":
            self.add_token("NAME", text)
        elif match.lastgroup == "quoted":
            value = re.sub(r"\\(u[0-9a-fA-F]{4}|.)", _unescape, text[1:-1], flags=re.DOTALL)
            self.add_token("NAME" if text[0] == "`" else "LITERAL", value)
        elif match.lastgroup == "operator":
            self.add_token("^" if text == "**" else text)


class RParser(Parser):
    """Precedence climbing over R's table of operators."""

    def __init__(self, text: str) -> None:
        scanner = RScanner(text)
        super().__init__(scanner.scan(add_intercept=False))
        self.text = text
        self.spans = [*scanner.spans, (len(text), len(text))]
        self.depth = 0

    def error(self, problem: str, token: int | None = None) -> FormulaError:
        return _marked(self.text, *self.spans[self.current if token is None else token], problem)

    def unexpected(self) -> FormulaError:
        token = self.peek()
        if self.at_end():
            return self.error("The text ends too early. Add what is missing, or drop the last operator.")
        hints = {")": "It closes nothing, or a value is missing before it.", "=": "Compare with '=='."}
        hint = hints.get(token.kind, "Check the operators and commas around it.")
        if token.kind in ("NAME", "LITERAL"):
            hint = f"An operator such as '+' is missing before it. {_ODD_NAME}"
        return self.error(f"Unexpected {token.lexeme[:_SHOWN_TOKEN]!r}. {hint}")

    def parse(self) -> Node:
        tildes = [i for i, token in enumerate(self.tokens) if token.kind == "~"]
        if len(tildes) > 1:
            raise self.error("A formula has only one '~'. Give further formulas to bf().", tildes[1])
        node = self.expression()
        if self.match("="):  # a hypothesis
            node = Binary("=", node, self.expression())
        if not self.at_end():
            raise self.unexpected()
        return node

    def expression(self, least: int = BINARY["~"]) -> Node:
        """The longest expression whose operators bind at least as tightly as `least`."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise LimitError(
                f"The text is nested more than {MAX_NESTING} deep. Compute part of it beforehand."
            )
        node = self.primary()
        while BINARY.get(op := self.peek().kind, -1) >= least:
            if op in COMPARISONS and isinstance(node, Binary) and node.op in COMPARISONS:
                raise self.error("Comparisons cannot be chained. Join them with '&'.")
            self.advance()
            node = Binary(op, node, self.expression(BINARY[op] + (op != "^")))
        self.depth -= 1
        return node

    def primary(self) -> Node:
        token = self.peek()
        if self.match(list(UNARY)):
            return Unary(token.kind, self.expression(UNARY[token.kind] + 1))
        if self.match("LITERAL"):
            return Literal(token.literal)
        if self.match("NAME"):
            return self.finishcall(token.literal) if self.match("(") else Name(token.literal)
        opening = self.current
        if not self.match("("):
            raise self.unexpected()
        inner = self.expression()
        self.close(opening)
        return Paren(inner)

    def finishcall(self, name: str) -> Call:
        opening = self.current - 1
        args = []
        kwargs = []
        more = not self.check(")")
        while more and not self.at_end():
            value = self.expression()
            if isinstance(value, Name) and self.match("="):
                kwargs.append((value.name, self.expression()))
            else:
                args.append(value)
            more = self.match(",")
        self.close(opening)
        return Call(name, tuple(args), tuple(kwargs))

    def close(self, opening: int) -> None:
        if self.at_end():
            raise self.error("This '(' is never closed. Add ')'.", opening)
        if not self.match(")"):
            raise self.unexpected()
