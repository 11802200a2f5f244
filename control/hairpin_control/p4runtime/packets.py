"""PacketIn and PacketOut. Their metadata is the @controller_header at the packet's start."""

from hairpin_p4.protobufs import Message

from .fields import Members, canonical
from .schema import Header


def packet_out(header: Header, packet: Message) -> bytes:
    """What the program is to receive from the CPU port.

    BMv2 takes a field that is left out as 0, and controllers such as ONOS rely on that for padding.
    """
    given = ((field.metadata_id, field.value) for field in packet.metadata)
    values = header.fields.read(given, needs_all=False)
    number = sum(value << shift for value, shift in zip(values, header.shifts, strict=True))
    return number.to_bytes(header.size) + bytes(packet.payload)


def packet_in(header: Header, packet: bytes) -> Members:
    """Of what the program has sent to the CPU port. Zeros fill a header that is cut short."""
    number = int.from_bytes(packet[: header.size].ljust(header.size, b"\0"))
    metadata = [
        {"metadata_id": field.id, "value": canonical(number >> shift & field.ones)}
        for field, shift in zip(header.fields.in_order, header.shifts, strict=True)
        if field.width
    ]
    return {"payload": packet[header.size :], "metadata": metadata}
