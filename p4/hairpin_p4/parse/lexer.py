"""Settles what one token of look-ahead cannot, so that the grammar is LALR(1).

P4 reads `a < b`, `(a) b` and `a[1] b` differently if `a` or `b` is a type, and words such as
`key` and `state` are keywords only in their place. Each step here retypes some tokens.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from lark import Token
from lark.lark import PostLex

from ..source import ProgramError, Span

TAKES_EXPRESSIONS = {
    "@name",
    "@deprecated",
    "@noWarn",
    "@field_list",
    "@pkginfo",
    "@platform_property",
}

_TYPE_KEYWORDS = {"bit", "int", "varbit", "bool", "tuple", "void", "string", "error", "match_kind"}
_TAKES_TYPES = {"bit", "int", "varbit", "tuple", "value_set"}
_DECLARES_TYPE = {"header", "header_union", "struct", "extern", "parser", "control", "package"}
_BEFORE_PLAIN_PARENTHESIS = {"NAME", "TYPE", "IF", "FOR", "SWITCH", "SELECT", "_CLOSE"}
_AFTER_DECLARED_NAME = {";", "=", ",", ")", "(", "<", "{", "[", "in"}
_OPENERS, _CLOSERS = {"(", "[", "{"}, {")", "]", "}"}
_END = Token("$END", "")


def span_of(token: Token) -> Span:
    return Span(token.start_pos or 0, token.end_pos or 0)


class Disambiguator(PostLex):
    always_accept = ("STRAY",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        tokens = _Tokens(list(_without_pragmas(stream))).with_whole_annotations()
        tokens.mark_keywords()
        types = tokens.type_positions()
        tokens = tokens.with_type_brackets(types)
        tokens.mark_types(types)
        return iter(tokens.tokens)


def _without_pragmas(stream: Iterator[Token]) -> Iterator[Token]:
    """`@pragma name body`, to the end of its line, is the older spelling of `@name(body)`."""
    for _, group in groupby(stream, attrgetter("line")):
        line = list(group)
        words = [token.value for token in line]
        if "@pragma" not in words[:-1]:
            yield from line
            continue
        at = words.index("@pragma")
        name, *body = line[at + 1 :]
        yield from (*line[:at], name.update("ANNOTATION", f"@{name}"))
        if body:
            yield from (body[0].update("LPAR", "("), *body, body[-1].update("RPAR", ")"))


class _Tokens:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.partners = self._pair_brackets()

    def __getitem__(self, index: int) -> Token:
        return self.tokens[index] if 0 <= index < len(self.tokens) else _END

    def _pair_brackets(self) -> dict[int, int]:
        """Unbalanced brackets are left for the parser to report."""
        partners: dict[int, int] = {}
        unclosed: list[int] = []
        for index, token in enumerate(self.tokens):
            if token.value in _OPENERS or token.type == "_OPEN":
                unclosed.append(index)
            elif unclosed and (token.value in _CLOSERS or token.type == "_CLOSE"):
                partners[unclosed.pop()] = index
        return partners

    def with_whole_annotations(self) -> "_Tokens":
        """Most annotations' bodies may hold any tokens, so they become part of the annotation."""
        result = []
        index = 0
        while index < len(self.tokens):
            token = self.tokens[index]
            if token.type == "ANNOTATION" and self[index + 1].value in ("(", "["):
                last = self.partners.get(index + 1, index)
                if token.value in TAKES_EXPRESSIONS or self[index + 1].value == "[":
                    self[index + 1].type = "_OPEN_BODY"
                    self[last].type = "_CLOSE_BODY" if last > index else token.type
                else:
                    token = token.update(value=" ".join(self.tokens[index : last + 1]))
                    token.end_pos = self[last].end_pos
                    index = last
            result.append(token)
            index += 1
        return _Tokens(result)

    def mark_keywords(self) -> None:
        table_end = -1
        for index, token in enumerate(self.tokens):
            word, after = token.value, self[index + 1]
            if word == "switch":
                self._mark_case_bodies(self.partners.get(index + 1, index) + 1)
            elif word == "table":
                table_end = self.partners.get(index + 2, -1)
            elif word == "apply" and self._opens_block(index + 1):
                token.type = "_APPLY"
            elif word == "state" and after.type == "NAME" and self[index + 2].value == "{":
                token.type = "_STATE"
            elif word == "type" and (after.type == "NAME" or after.value in _TYPE_KEYWORDS):
                token.type = "_NEWTYPE"
            elif word in ("key", "actions", "entries") and after.value == "=" and index < table_end:
                token.type = f"_{word.upper()}" if self[index + 2].value == "{" else "NAME"
            elif word == "priority" and after.value == "=" and index < table_end:
                token.type = "_PRIORITY"

    def _opens_block(self, index: int) -> bool:
        while self[index].type == "ANNOTATION":
            has_body = self[index + 1].type == "_OPEN_BODY"
            index = (self.partners.get(index + 1, index) if has_body else index) + 1
        return bool(self[index].value == "{")

    def _mark_case_bodies(self, opener: int) -> None:
        """A label is an expression, and a brace could start one."""
        for index in self._inside(opener):
            if self[index].value == "{":
                self[index].type = "_OPEN_CASE"

    def _inside(self, opener: int) -> Iterator[int]:
        """The tokens within a pair of brackets, but not those within further brackets."""
        index = opener + 1
        while index < self.partners.get(opener, 0):
            yield index
            index = self.partners.get(index, index) + 1

    def type_positions(self) -> set[int | None]:
        """Where the tokens start that may name a type."""
        declared, parameters = set(_TYPE_KEYWORDS), set[str]()
        positions = set()
        scope_end = -1  # of the declaration that has the parameters
        for index, token in enumerate(self.tokens):
            word = token.value
            if word in _DECLARES_TYPE:
                declared.add(self[index + 1].value)
            elif token.type in ("ENUM", "TYPEDEF", "_NEWTYPE"):
                declared.add(self[self._next(index, "{" if word == "enum" else ";") - 1].value)
            elif word in ("{", "(") and index > scope_end:
                scope_end = self.partners.get(index, index)
            elif word == "<" and self[index - 1].type == "NAME":
                parameters.update(self._type_parameters(index, declared))
            elif word in (";", "}") and index >= scope_end:
                parameters.clear()
            elif word in declared or word in parameters or self._is_list(index):
                positions.add(token.start_pos)
        return positions

    def _is_list(self, index: int) -> bool:
        """`list` is an ordinary name elsewhere."""
        return (self[index].value, self[index + 1].value) == ("list", "<")

    def _next(self, index: int, word: str) -> int:
        """The next such token that is not within brackets."""
        while self[index].value not in (word, _END.value):
            index = self.partners.get(index, index) + 1
        return index

    def _type_parameters(self, opener: int, declared: set[str]) -> list[str]:
        """The names in <A, B>, if that follows a type's name or comes before a parenthesis."""
        last = opener + 1
        while self[last].type == "NAME" and self[last + 1].value == ",":
            last += 2
        if self[last].type != "NAME" or self[last + 1].value not in (">", ">>"):
            return []
        if self[opener - 1].value not in declared and self[last + 1] + self[last + 2] != ">(":
            return []
        return [token.value for token in self.tokens[opener + 1 : last + 1 : 2]]

    def with_type_brackets(self, types: set[int | None]) -> "_Tokens":
        result = []
        unclosed: list[str] = []
        for index, token in enumerate(self.tokens):
            if token.value == "<" and self._opens_types(index, types):
                token.type = "_OPEN"
                unclosed.append("<")
            elif token.value in (">", ">>") and unclosed[-len(token) :] == ["<"] * len(token):
                del unclosed[-len(token) :]
                result += [token.update("_CLOSE", ">") for _ in token.value]
                continue
            elif token.value in _OPENERS:
                unclosed.append(token.value)
            elif token.value in _CLOSERS and unclosed:
                unclosed.pop()
            result.append(token)
        return _Tokens(result)

    def _opens_types(self, index: int, types: set[int | None]) -> bool:
        before, after = self[index - 1], self[index + 1]
        if before.value in _TAKES_TYPES:
            return True
        if before.type != "NAME":
            return False
        return (after.value == "_" or after.start_pos in types) and self[index + 2].type != "DOT"

    def mark_types(self, types: set[int | None]) -> None:
        for index, token in enumerate(self.tokens):
            if token.type == "STRAY":
                raise ProgramError(span_of(token), f"stray character {token.value!r}")
            if token.type == "NAME" and self._is_followed_by_name(index):
                token.type = "TYPE"
            elif token.type == "_OPEN" and self[index - 1].value not in ("bit", "int", "varbit"):
                self._mark_type_arguments(index)
            elif token.type == "LPAR" and self._opens_cast(index, types):
                token.type = "_CAST"
                if self[index + 1].type == "NAME":
                    self[index + 1].type = "TYPE"

    def _after_type(self, index: int) -> int:
        """The index after a name and the type arguments and sizes that follow it."""
        index += 1
        while self[index].type == "_OPEN" or self[index].value == "[":
            index = self.partners.get(index, index) + 1
        return index

    def _is_followed_by_name(self, index: int) -> bool:
        index = self._after_type(index)
        if self[index].value == "(":
            index = self.partners.get(index, index) + 1
        # Requiring what follows a declared name keeps a missing ';' from looking like a type.
        follower = self[index + 1].value
        return self[index].type == "NAME" and follower in _AFTER_DECLARED_NAME

    def _mark_type_arguments(self, opener: int) -> None:
        for index in self._inside(opener):
            if self[index].type in ("NAME", "UNDERSCORE"):
                self[index].type = "TYPE"

    def _opens_cast(self, index: int, types: set[int | None]) -> bool:
        return (
            self[index + 1].start_pos in types
            and self[index - 1].type not in _BEFORE_PLAIN_PARENTHESIS
            and self._after_type(index + 1) == self.partners.get(index)
        )
