"""Annotations once they are checked. Types have them, as declarations do."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..source import Span

Constant = bool | int | str


@dataclass(frozen=True)
class Annotation:
    span: Span = field(repr=False)
    name: str
    body: str = ""
    """What is in its parentheses, as P4Info spells it: with a space between tokens."""
    values: tuple[tuple[str | None, Constant], ...] = ()
    """If its body holds expressions: the key of each, if it has one, and its value."""
    is_structured: bool = False
    earlier: Annotation | None = field(default=None, repr=False)
    """The one before it that has the same name."""

    @property
    def text(self) -> str:
        """Its body, without the quotes if that is a string."""
        return self.body.removeprefix('"').removesuffix('"')


Annotations = dict[str, Annotation]
"""The last of each name."""


def in_order(annotations: Annotations) -> list[Annotation]:
    """All of them, as they were written."""
    found = []
    for last in annotations.values():
        annotation: Annotation | None = last
        while annotation:
            found.append(annotation)
            annotation = annotation.earlier
    return sorted(found, key=lambda annotation: annotation.span.start)


def first(annotations: Annotations, name: str) -> Annotation | None:
    return next((found for found in in_order(annotations) if found.name == name), None)


def public_name(name: str, annotations: Annotations) -> str:
    """The one that the control plane uses, within a parser or control."""
    given = annotations.get("name")
    return given.text.removeprefix(".") if given else name
