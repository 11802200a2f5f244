"""CounterData and MeterConfig, for direct and indexed resources alike."""

from collections.abc import Sequence

from hairpin_daemon.connection import Report
from hairpin_p4.protobufs import Message, config

from ..errors import invalid, unimplemented
from ..fields import Members

Rates = Sequence[Sequence[float]]


def read_counts(data: Message) -> list[int]:
    """Packets and bytes."""
    if data.packet_count < 0 or data.byte_count < 0:
        raise invalid("a count cannot be negative")
    return [data.packet_count, data.byte_count]


def write_counts(unit: int, entry: Report) -> Members:
    """Of a listed entry's direct counter, which counts both whatever the program asked for."""
    return {
        "packet_count": entry["packets"] * (unit != config.CounterSpec.BYTES),
        "byte_count": entry["bytes"] * (unit != config.CounterSpec.PACKETS),
    }


def read_rates(entity: Message, field: str) -> Rates | None:
    """Of the MeterConfig in this field. Without one, a meter is always green."""
    if not entity.HasField(field):
        return None
    meter = getattr(entity, field)
    if meter.eburst:
        raise invalid("a meter has two rates, and so no eburst")
    return [[meter.cir, meter.cburst], [meter.pir, meter.pburst]]


def write_rates(rates: Rates | None) -> Members | None:
    if not rates:
        return None
    (cir, cburst), (pir, pburst) = rates
    return {"cir": round(cir), "cburst": cburst, "pir": round(pir), "pburst": pburst}


def refuse_colour_counts(meter: Message) -> None:
    if meter.HasField("counter_data"):
        raise unimplemented("counters for a meter's colours")
