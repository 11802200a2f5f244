"""Puts a parser's states in an order in which all jumps go forward, but those that close a loop."""

from ..check import tree


class Order:
    """`leading` are the states from which a loop can be reached, and `looping` those in or between
    loops; the `rest` come after all of them."""

    def __init__(self, parser: tree.Block) -> None:
        self._states = parser.states
        finished: list[str] = []
        self._visit("start", set(), finished)
        self._ranks = {name: rank for rank, name in enumerate(reversed(finished))}
        targets = {to for at in finished for to in self._next(at) if self.closes_loop(at, to)}
        after_targets = self._reachable(targets)
        self.leading = [name for name in self._ranks if self._reachable({name}) & targets]
        self.looping = [name for name in self.leading if name in after_targets]
        self.rest = [name for name in self._ranks if name not in self.leading]

    def closes_loop(self, source: str, target: str) -> bool:
        return target in self._ranks and self._ranks[target] <= self._ranks[source]

    def _next(self, name: str) -> list[str]:
        targets = (each.state for each in self._states[name].transitions)
        return [each for each in targets if each in self._states]

    def _visit(self, name: str, seen: set[str], finished: list[str]) -> None:
        seen.add(name)
        for target in reversed(self._next(name)):
            if target not in seen:
                self._visit(target, seen, finished)
        finished.append(name)

    def _reachable(self, starts: set[str]) -> set[str]:
        found, pending = set(starts), list(starts)
        while pending:
            new = set(self._next(pending.pop())) - found
            found |= new
            pending += new
        return found
