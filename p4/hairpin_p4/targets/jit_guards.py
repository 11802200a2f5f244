"""Rewrites clang's assembly so that the NFP driver's JIT accepts it, and translates it rightly.

The JIT specialises a shift, a product or an atomic add on the ranges that it saw its operands
have. But the verifier skips a path that differs from an earlier one only in a value that no
branch depends on. A comparison whose outcome is known makes it track the value exactly, on all
the way up to there. So one goes after the instruction: a path could be skipped between the two.

This is done after clang, which makes shifts and products of its own out of switches and sums.
"""

import re

from .card_stack import STACK_BYTES

_INSTRUCTION = re.compile(r"^\t([rw])(\d) (<<|>>|s>>|\*|/|%)= (?:[rw](\d)|(-?\w+))$", re.MULTILINE)
_ATOMIC_ADD = re.compile(r"^\tlock .* \+= [rw](\d)$", re.MULTILINE)
_FRAME_USE = re.compile(r"r10 - (\d+)")
_ENTRY = re.compile(r"^hp_main:.*\n(?:(?:\s*[.#].*)?\n)*", re.MULTILINE)
# These survive calls, so once set they can always be saved and restored.
_BORROWABLE = "6789"


def guard(assembly: str) -> str:
    frame = max(
        (at for at in map(int, _FRAME_USE.findall(assembly)) if at <= STACK_BYTES), default=0
    )
    rewriter = _Rewriter(-(-frame // 8) * 8)
    assembly = _INSTRUCTION.sub(lambda found: _lines(rewriter.rewrite(found)), assembly)
    assembly = _ATOMIC_ADD.sub(lambda found: _lines([found[0], _track(found[1])]), assembly)
    setup = "".join(f"\tr{register} = 0\n" for register in sorted(rewriter.borrowed))
    return _ENTRY.sub(lambda found: found[0] + setup, assembly)


def _lines(instructions: list[str]) -> str:
    return "\n".join(f"\t{each.strip()}" for each in instructions)


def _track(register: str) -> str:
    return f"if w{register} < 0 goto +0"


class _Rewriter:
    def __init__(self, frame: int) -> None:
        self._frame = frame
        self.borrowed: set[str] = set()

    def rewrite(self, found: re.Match[str]) -> list[str]:
        size, target, operator, source, constant = found.groups()
        match size, operator:
            case "r", "<<" if source:
                # The JIT's sequence for this copies the low word up when the count is 0.
                return [f"if r{source} == 0 goto +1", found[0], _track(source)]
            case _, "<<" | ">>" | "s>>":
                return [found[0], _track(source)] if source else [found[0]]
            case "w", "*" if not source:
                return [f"w{target} = w{target}", found[0], _track(target)]
            case _, "*":
                return self._multiply(size, target, source, constant)
            case "w", "/":
                return [f"w{target} = w{target}", found[0]]
            case "w", "%" if not source:
                return self._remainder(target, constant)
        return [found[0]]

    def _slot(self, number: int, width: int = 64, high: bool = False) -> str:
        return f"*(u{width} *)(r10 - {self._frame + 8 * number - 4 * high})"

    def _borrow(self, *taken: str | None) -> str:
        register = next(each for each in _BORROWABLE if each not in taken)
        self.borrowed.add(register)
        return register

    def _multiply(self, size: str, x: str, source: str | None, constant: str | None) -> list[str]:
        """The JIT takes only operands that it knows to have 32 bits."""
        y = source if source and source != x else self._borrow(x)
        saved, left, right, upper = 1, 2, 3, 4
        start = [f"{self._slot(saved)} = r{y}"]
        if y != source:
            start.append(f"r{y} = {constant or f'r{x}'}")
        end = [f"r{y} = {self._slot(saved)}"]

        def times(kind: str) -> list[str]:
            return [f"{kind}{x} *= {kind}{y}", _track(x)]  # and so both of its factors

        def halves(left_high: bool, right_high: bool) -> list[str]:
            return [
                f"w{x} = {self._slot(left, 32, left_high)}",
                f"w{y} = {self._slot(right, 32, right_high)}",
            ]

        if size == "w":
            return [*start, f"w{x} = w{x}", f"w{y} = w{y}", *times("w"), *end]
        return [
            *(*start, f"{self._slot(left)} = r{x}", f"{self._slot(right)} = r{y}"),
            *(*halves(False, True), *times("w"), f"{self._slot(upper)} = r{x}"),
            *(*halves(True, False), *times("w"), f"r{y} = {self._slot(upper)}"),
            *(f"r{x} += r{y}", f"r{x} <<= 32", f"{self._slot(upper)} = r{x}"),
            *(*halves(False, False), *times("r"), f"r{y} = {self._slot(upper)}"),
            *(f"r{x} += r{y}", *end),
        ]

    def _remainder(self, x: str, divisor: str) -> list[str]:
        y = self._borrow(x)
        return [
            *(f"{self._slot(1)} = r{y}", f"w{y} = w{x}", f"w{y} /= {divisor}"),
            *(f"w{y} = w{y}", f"w{y} *= {divisor}", _track(y)),
            *(f"w{x} -= w{y}", f"r{y} = {self._slot(1)}"),
        ]
