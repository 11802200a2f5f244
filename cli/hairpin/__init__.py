"""Hairpin: P4 on XDP. The names here and the `hairpin` command are its public interface."""

from hairpin_p4.driver import Compiled, compile_program
from hairpin_p4.errors import CompileError, HairpinError

__all__ = ["CompileError", "Compiled", "HairpinError", "compile_program"]
