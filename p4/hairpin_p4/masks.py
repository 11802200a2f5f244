"""Ternary, range and optional matches, all as values with masks."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

MAX_ROWS = 4096
MAX_PRIORITY = (1 << 31) - 1


class Masked(NamedTuple):
    value: int
    mask: int


def of_prefix(value: int, length: int, width: int) -> Masked:
    mask = (1 << width) - (1 << width - length)
    return Masked(value & mask, mask)


def of_range(low: int, high: int, width: int) -> Iterator[Masked]:
    """The fewest prefixes that cover it."""
    while low <= high:
        free = min((low & -low or 1 << width), high - low + 1).bit_length() - 1
        yield of_prefix(low, width - free, width)
        low += 1 << free


def rows(fields: Sequence[tuple[int, Sequence[Masked]]]) -> list[Masked]:
    """Each combination of the fields' alternatives. A field comes with the bits below it."""
    if prod(len(alternatives) for _, alternatives in fields) > MAX_ROWS:
        raise ValueError(f"the ranges of one entry may make at most {MAX_ROWS:,} rows")
    placed = ([(value << low, mask << low) for value, mask in its] for low, its in fields)
    return [Masked(*map(sum, zip(*chosen, strict=True))) for chosen in product(*placed)]
