"""Device configs: preprocessed P4, as NAME.p4i holds it and a P4Runtime controller sends it.

One comes from the network and is compiled by root. So no preprocessor ever sees it, and the files
that its line markers name are never opened.
"""

import re
from pathlib import Path

from .errors import CompileError, HairpinError
from .files import DEVICE_CONFIG_SUFFIX
from .source import (
    LEXEMES,
    LINE_MARKER,
    MAX_SOURCE_BYTES,
    ProgramError,
    Source,
    Span,
    without_comments,
)

_ADVICE = f"send the NAME{DEVICE_CONFIG_SUFFIX} that `hairpin compile` writes"
_PASSED_ON = re.compile(r"#(pragma|ident)\b")
"""The directives that the preprocessor leaves in its output, and that mean nothing here."""


def read(path: Path) -> Source:
    """Any file that is not a device config is refused with a HairpinError."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise HairpinError(f"{path}: {error.strerror}") from None
    if problem := _why_not_p4(data):
        raise HairpinError(f"{path.name}: {problem}")
    text = without_comments(re.sub(r"\r\n?", "\n", data.decode("utf-8-sig")))
    source = Source(text, device_config=path.name)
    for token in LEXEMES.finditer(text):
        if problem := _why_not_preprocessed(token):
            raise CompileError([source.diagnose(ProgramError(Span(*token.span()), problem))])
    return source


def _why_not_p4(data: bytes) -> str | None:
    if len(data) > MAX_SOURCE_BYTES:
        return f"a device config may be at most {MAX_SOURCE_BYTES >> 20} MiB long"
    if data.startswith(b"\x7fELF"):
        return f"this is an object file, and a device config is preprocessed P4: {_ADVICE}"
    try:
        text = data.decode("utf-8-sig").lstrip()
    except UnicodeDecodeError as error:
        return f"this is not UTF-8 text, as byte {error.start:,} shows: {_ADVICE}"
    if "\0" in text:
        return f"this is not UTF-8 text, as it has zero bytes: {_ADVICE}"
    if text.startswith("{") and '"header_types"' in text:
        return (
            f"the real p4c made this JSON for BMv2, and Hairpin cannot run it: {_ADVICE}, "
            "or run p4c under `hairpin bmv2`"
        )
    if text.startswith("{"):
        return f"this is JSON, and a device config is preprocessed P4: {_ADVICE}"
    return None if text else f"this device config is empty: {_ADVICE}"


def _why_not_preprocessed(token: re.Match[str]) -> str | None:
    if token["unclosed"]:
        return "this string or comment never ends"
    if (line := token["directive"]) and not (
        LINE_MARKER.match(f"{line}\n") or _PASSED_ON.match(line)
    ):
        return f"a device config is preprocessed P4, which has no directives: {_ADVICE}"
    return None
