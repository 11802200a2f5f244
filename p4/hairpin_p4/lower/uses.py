"""Finds the calls, tables and value sets in the code that no constant condition rules out."""

from collections.abc import Callable, Iterable, Iterator

from ..check import tree

Use = tree.Call | tree.Table
Evaluate = Callable[[tree.Expression], int | None]


def uses(
    code: Iterable[tree.Statement | tree.State], constant: Evaluate, *, enters_actions: bool = False
) -> Iterator[Use]:
    """In the order of evaluation, with what is in the functions that the code calls."""
    return _Search(constant, enters_actions).through(list(code))


class _Search:
    def __init__(self, constant: Evaluate, enters_actions: bool) -> None:
        self._constant, self._enters_actions = constant, enters_actions
        self._entered: set[tree.Function] = set()

    def through(self, node: object) -> Iterator[Use]:
        match node:
            case tree.Reference(target=tree.Table() as table):
                yield table
                yield from self.through([key.value for key in table.keys])
            case tree.Reference() | tree.Construct():
                pass
            case tree.Call(callee=callee, receiver=receiver, arguments=arguments):
                yield from self.through([receiver, arguments])
                yield node
                yield from self._through_callee(callee)
            case tree.If() | tree.Conditional() if (
                known := self._constant(node.condition)
            ) is not None:
                yield from self.through(node.then if known else node.otherwise)
            case tree.Switch(subject=subject) if (known := self._constant(subject)) is not None:
                chosen = (body for labels, body in node.cases if known in labels)
                yield from self.through(next(chosen, node.default))
            case tree.Expression() | tree.Statement() | tree.State() | tree.Transition():
                yield from self.through(vars(node))
            case dict():
                yield from self.through(list(node.values()))
            case list() | tuple():
                for part in node:
                    yield from self.through(part)

    def _through_callee(self, callee: tree.Prototype) -> Iterator[Use]:
        if not isinstance(callee, tree.Function) or callee in self._entered:
            return
        if self._enters_actions or not isinstance(callee, tree.Action):
            self._entered.add(callee)
            yield from self.through(callee.body)
