"""The extern of lru.p4."""

from ..check import tree, types
from ..ir import build
from ..ir.expressions import WORD_WIDTH, Const, Expression, Query
from ..ir.resources import LruTable
from ..ir.statements import Effect
from ..source import ProgramError
from . import values
from .code import Lowerer
from .values import VOID, Object, Value, scalar

MAX_SIZE = 1 << 24
MAX_KEY_WIDTH = 512
MAX_VALUE_WIDTH = 256


class LruTables:
    """Each call is an Atomic statement, so that it takes the table's lock if it has one."""

    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        self._tables: dict[Object, LruTable] = {}
        code.handlers |= {
            "LruTable.lookup": self._lookup,
            "LruTable.update": self._update,
            "LruTable.remove": self._remove,
        }

    @property
    def all(self) -> list[LruTable]:
        return list(self._tables.values())

    def _lookup(self, call: tree.Call) -> Value:
        out, table, arguments = self._out, self._table(call), self._code.calls.arguments(call)
        lookup = Query(1, "lru_lookup", table, _words(arguments["key"]), has_effect=True)
        with out.atomic():
            is_hit = out.copy("is_hit", lookup)
        found = values.allocate(out, "found", call.arguments["value"].type)
        with out.when(is_hit):
            self._read_found(table, found)
        target = arguments["value"]
        assert not isinstance(target, Object)
        values.store(out, target, found)
        return is_hit

    def _read_found(self, table: LruTable, found: Value) -> None:
        reads = (
            Query(WORD_WIDTH, "lru_word", None, (Const(32, at),), has_effect=True)
            for at in range(table.words)
        )
        whole = build.concat([self._out.copy("found", read) for read in reads])
        for (_, leaf), field in zip(values.fields(found), values.layout(found), strict=True):
            low = table.width - field.offset - field.width
            values.store(self._out, leaf, build.bits(whole, low, field.width))

    def _update(self, call: tree.Call) -> Value:
        table, arguments = self._table(call), self._code.calls.arguments(call)
        timeout = scalar(arguments.get("timeout_ms", Const(32, 0)))
        operands = timeout, *_words(arguments["key"]), *_words(arguments["value"])
        with self._out.atomic():
            self._out.add(Effect(self._out.span, "lru_update", table, operands))
        return VOID

    def _remove(self, call: tree.Call) -> Value:
        table, key = self._table(call), _words(self._code.calls.arguments(call)["key"])
        with self._out.atomic():
            self._out.add(Effect(self._out.span, "lru_remove", table, key))
        return VOID

    def _table(self, call: tree.Call) -> LruTable:
        instance = self._code.calls.receiver(call)
        if instance not in self._tables:
            name, size = instance.name, instance.arguments["size"]
            assert isinstance(size, Const)
            if not 0 < size.value <= MAX_SIZE:
                raise ProgramError(call.span, f"the size of {name} must be from 1 to {MAX_SIZE:,}")
            key, value = types.decompose(instance.type)[1]
            self._tables[instance] = LruTable(
                name,
                self._out.names.fresh(name.partition(".")[2] or name),
                size.value,
                _width(call, f"a value of {name}", value, MAX_VALUE_WIDTH),
                key_width=_width(call, f"a key of {name}", key, MAX_KEY_WIDTH),
            )
        return self._tables[instance]


def _width(call: tree.Call, what: str, type_: types.Type, most: int) -> int:
    width = types.wire_width(type_)
    if not width or width > most or types.holds_headers(type_):
        message = f"{what} must be a number, or a struct of numbers, of 1 to {most} bits"
        raise ProgramError(call.span, message)
    return width


def _words(value: Value | Object) -> tuple[Expression, ...]:
    """The most significant first."""
    assert not isinstance(value, Object)
    bits = values.contents(value)
    return tuple(build.cut(build.resize(bits, bits.width + -bits.width % WORD_WIDTH)))
