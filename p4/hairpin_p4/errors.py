"""The errors that users are shown. Every other exception is a fault of Hairpin's."""

from dataclasses import dataclass


class HairpinError(Exception):
    """A request that cannot be met. The message is complete, and fit to print."""


class MissingToolError(HairpinError):
    """The message says where to get it."""


@dataclass(frozen=True)
class Diagnostic:
    """A fault at a place in a user's file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    length: int
    source_line: str
    message: str
    severity: str = "error"

    def __str__(self) -> str:
        before = self.source_line[: self.column - 1]
        indent = "".join("\t" if character == "\t" else " " for character in before)
        return (
            f"{self.file}:{self.line}:{self.column}: {self.severity}: {self.message}\n"
            f"{self.line:5} | {self.source_line}\n"
            f"      | {indent}{'^' * max(self.length, 1)}"
        )


class CompileError(HairpinError):
    """A refused P4 program."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = diagnostics
