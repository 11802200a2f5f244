"""Places in the preprocessed text, and the way back from them to the user's files."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property
from pathlib import Path

from .errors import Diagnostic
from .files import read_text

MAX_SOURCE_BYTES = 4 << 20
SIMPLIFIED = '"<as p4c simplified it>"'
"""The file that the line markers name, if p4c has checked and rewritten the program."""

LINE_MARKER = re.compile(r'^# ([0-9]{1,10}) "(.*)".*\n', re.MULTILINE)
# What never ends is matched too, or each quote in it would start a search to the end of the text.
LEXEMES = re.compile(
    r"""(?P<directive> ^[ \t]*\#[^\n]* )
      | (?P<string> "(?:\\.|[^"\\])*+" )
      | (?P<comment> //[^\n]* | /\*.*?\*/ )
      | (?P<unclosed> (?:"|/\*).* )""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
"""The parts of a text within which a quote or a slash starts nothing."""


@dataclass(frozen=True, slots=True)
class Span:
    """A range of offsets into the preprocessed text."""

    start: int
    end: int

    def __repr__(self) -> str:
        return f"{self.start}..{self.end}"


class ProgramError(Exception):
    """A mistake in the program. The driver turns it into a Diagnostic."""

    def __init__(self, span: Span, message: str) -> None:
        super().__init__(message)
        self.span = span
        self.message = message


def unsupported(span: Span, what: str) -> ProgramError:
    return ProgramError(span, f"Hairpin does not support {what}")


def suggestion(name: str, known: Iterable[str]) -> str:
    """The tail of a message about a misspelt name."""
    close = get_close_matches(name, list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


@dataclass(frozen=True)
class Source:
    """A preprocessed program, with the preprocessor's line markers."""

    text: str
    device_config: str | None = None
    """If it came as one: that file's name. Its markers are then not trusted to name files."""

    @property
    def is_simplified(self) -> bool:
        return self.text.startswith(f"# 1 {SIMPLIFIED}")

    @cached_property
    def _markers(self) -> list[re.Match[str]]:
        return list(LINE_MARKER.finditer(self.text))

    def place(self, offset: int) -> tuple[str, int]:
        """The file and the line that the markers give."""
        if not (before := bisect_right(self._markers, offset, key=lambda found: found.end())):
            return self.device_config or "", 1 + self.text.count("\n", 0, offset)
        marker = self._markers[before - 1]
        return _unescape(marker[2]), int(marker[1]) + self.text.count("\n", marker.end(), offset)

    def diagnose(self, error: ProgramError) -> Diagnostic:
        start = error.span.start
        file, number = self.place(start)
        line_start = self.text.rfind("\n", 0, start) + 1
        expanded = self.text[line_start:].partition("\n")[0]
        original = expanded if self.device_config else source_line(file, number) or expanded
        first = start - line_start
        last = max(min(error.span.end - line_start, len(expanded)) - 1, first)
        column, last_column = _align(expanded, original, (first, last))
        length = last_column - column + 1
        return Diagnostic(file, number, column + 1, length, original, error.message)


def without_comments(text: str) -> str:
    """Each line keeps its number."""
    return LEXEMES.sub(
        lambda found: "\n" * found[0].count("\n") or " " if found["comment"] else found[0], text
    )


def source_line(file: str, number: int) -> str:
    lines = read_text(Path(file)).split("\n") if Path(file).is_file() else []
    return lines[number - 1] if 0 < number <= len(lines) else ""


def _unescape(name: str) -> str:
    """Undo the C escapes, which stand for bytes, in a line marker's file name."""

    def unescaped(escape: re.Match[bytes]) -> bytes:
        if escape[1]:
            return bytes([int(escape[1], 8)])
        return {b"n": b"\n", b"t": b"\t"}.get(escape[2], escape[2])

    return re.sub(rb"\\(?:([0-3][0-7]{2})|(.))", unescaped, name.encode()).decode(errors="replace")


def _align(expanded: str, original: str, columns: tuple[int, int]) -> list[int]:
    """Map columns back past the preprocessor, which drops spaces and expands macros."""
    if expanded == original:
        return [min(column, len(original)) for column in columns]
    matcher = SequenceMatcher(None, expanded, original, autojunk=len(original) > 1000)
    edits = matcher.get_opcodes()

    def back(column: int) -> int:
        for kind, low, high, original_low, _ in edits:
            if low <= column < high:
                return original_low + (column - low if kind == "equal" else 0)
        return len(original)

    return [back(column) for column in columns]
