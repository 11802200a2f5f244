"""Shortens clang's assembly for the card, where an operation on 64 bits is two on 32."""

import re

# The kernel refuses a line table in which a line has no instruction, and the card has no use for
# one. The types of the maps must stay.
_DEBUGGING = re.compile(
    r"^\t\.section\t\.(?:BTF\.ext|debug_).*\n(?:(?!\t\.section|\t\.addrsig).*\n)*"
    r"|^(?:\t\.loc\t|\t\.file\t|\t\.cfi_|\.Ltmp\d+:|\t#DEBUG_|\t#APP|\t#NO_APP|# %bb).*\n|^\s*\n",
    re.MULTILINE,
)
_RULES = [
    (r"\tr(\d) = w(\d)\n", r"\tw\1 = w\2\n"),  # clang writes this, and cannot read it
    (r"\tr(\d) <<= 32\n\tr\1 >>= 32\n", r"\tw\1 = w\1\n"),
    (r"\tr(\d) = r(\d)\n\tw\1 = w\1\n", r"\tw\1 = w\2\n"),
    (r"(\tw(\d) = \*.*\n)\tw\2 = w\2\n", r"\1"),
]


def shorten(assembly: str) -> str:
    assembly = _DEBUGGING.sub("", assembly)
    for pattern, replacement in _RULES:
        assembly = re.sub(pattern, replacement, assembly)
    return assembly
