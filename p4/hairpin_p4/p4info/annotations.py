"""Annotations, as P4Info shows them and as it takes settings from them."""

import re
from collections.abc import Collection
from contextlib import suppress

from ..check.annotated import Annotation, Annotations, Constant, in_order
from ..protobufs import Message
from ..source import ProgramError

_DOCUMENTATION = ("brief", "description")
_NUMBER = re.compile(r"(?:\d+[ws])?(?:0([xobd]))?([\da-f_]+)", re.IGNORECASE | re.ASCII)
_RADIXES = {"x": 16, "o": 8, "b": 2, "d": 10}
_STRING = re.compile(r'"(?:\\.|[^"\\])*"', re.DOTALL)


def annotate(message: Message, annotations: Annotations, hidden: Collection[str] = ()) -> None:
    """Add all but the `hidden` ones, and those that P4Info has other fields for."""
    for annotation in in_order(annotations):
        name = annotation.name
        if annotation.is_structured:
            _add_structured(message.structured_annotations.add(name=name), annotation)
        elif name not in ("name", "id", *_DOCUMENTATION, *hidden):
            message.annotations.append(
                f"@{name}({annotation.body})" if annotation.body else f"@{name}"
            )


def document(message: Message, annotations: Annotations, hidden: Collection[str] = ()) -> None:
    """The same, for a message that has a `doc` too."""
    annotate(message, annotations, hidden)
    for name in _DOCUMENTATION:
        if name in annotations:
            setattr(message.doc, name, string(annotations[name]))


def string(annotation: Annotation) -> str:
    if not _STRING.fullmatch(annotation.body):
        raise ProgramError(annotation.span, f"@{annotation.name} takes one string")
    return annotation.text


def number(annotation: Annotation, bits: int = 31, text: str | None = None) -> int:
    """Its body, or else `text`, which must be a literal that fits so many bits."""
    if parts := _NUMBER.fullmatch(text or annotation.body):
        with suppress(ValueError):
            value = int(parts[2].replace("_", ""), _RADIXES[(parts[1] or "d").lower()])
            if value < 1 << bits:
                return value
    raise ProgramError(annotation.span, f"@{annotation.name} takes a number of at most {bits} bits")


def _add_structured(message: Message, annotation: Annotation) -> None:
    for key, value in annotation.values:
        if key:
            _set(message.kv_pair_list.kv_pairs.add(key=key).value, value, annotation)
        else:
            _set(message.expression_list.expressions.add(), value, annotation)


def _set(expression: Message, value: Constant, annotation: Annotation) -> None:
    if isinstance(value, bool):
        expression.bool_value = value
    elif isinstance(value, str):
        expression.string_value = value
    elif -(1 << 63) <= value < 1 << 63:
        expression.int64_value = value
    else:
        raise ProgramError(annotation.span, "a number in a structured annotation must fit int<64>")
