"""Gives storage to v1model's counters, meters and registers that no code uses.

P4Info lists them, so a controller may read and write them, as it may in BMv2.
"""

from hairpin_abi import HP_METER_BYTES

from ..check import tree, types
from ..ir.expressions import Const
from ..ir.resources import Counter, Register
from ..ir.statements import Pipeline
from .externs import MAX_COUNTERS, counter_units
from .inventory import take_inventory
from .v1model_externs import MAX_REGISTER_WIDTH, MAX_REGISTER_WORDS
from .values import Object


def add_unused_arrays(pipeline: Pipeline, program: tree.Program) -> None:
    """One that would be refused if it were used is left out."""
    held = {counter.name for counter in pipeline.counters}
    held |= {register.name for register in pipeline.registers}
    for extern in take_inventory(program).resources:
        if isinstance(extern, Object) and not held & {extern.name, *counter_units(extern)}:
            _add(pipeline, extern)


def _add(pipeline: Pipeline, extern: Object) -> None:
    generic, type_arguments = types.decompose(extern.type)
    match str(generic), extern.arguments.get("size"), extern.arguments.get("type"):
        case "counter", Const(value=size), _ if 0 < size <= MAX_COUNTERS:
            pipeline.counters += (
                Counter(name, _identifier(pipeline, name), None, size, False, unit=unit)
                for name, unit in counter_units(extern).items()
            )
        case "meter", Const(value=size), Const(label=unit):
            if meters := _add_register(pipeline, extern.name, size, 8 * HP_METER_BYTES):
                meters.meters = "bytes" if unit == "bytes" else "packets"
        case "register", Const(value=size), _ if not types.holds_headers(type_arguments[0]):
            _add_register(pipeline, extern.name, size, types.wire_width(type_arguments[0]) or 0)


def _add_register(pipeline: Pipeline, name: str, size: int, width: int) -> Register | None:
    register = Register(name, _identifier(pipeline, name), size, width)
    if width > MAX_REGISTER_WIDTH or not 0 < size * register.words <= MAX_REGISTER_WORDS:
        return None
    pipeline.registers.append(register)
    return register


def _identifier(pipeline: Pipeline, name: str) -> str:
    return pipeline.names.fresh(name.partition(".")[2] or name)
