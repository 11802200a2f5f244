"""The user's own p4c: as a front end for the whole language, and as a back end to compare with."""

from .backend import build_with_p4c
from .frontend import simplify

__all__ = ["build_with_p4c", "simplify"]
