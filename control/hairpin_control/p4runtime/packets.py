"""PacketIn and PacketOut. Their metadata is the @controller_header at the packet's start."""

from hairpin_p4.protobufs import Message

from .fields import Fields, Members, canonical


def _bits(header: Fields) -> int:
    return sum(field.width for field in header.in_order)


def packet_out(header: Fields, packet: Message) -> bytes:
    """What the program is to receive from the CPU port."""
    values = header.read((field.metadata_id, field.value) for field in packet.metadata)
    number, bits = 0, _bits(header)
    for field, value in zip(header.in_order, values, strict=True):
        number = number << field.width | value
    return (number << -bits % 8).to_bytes((bits + 7) // 8) + bytes(packet.payload)


def packet_in(header: Fields, packet: bytes) -> Members:
    """Of what the program has sent to the CPU port. Zeros fill a header that is cut short."""
    size = (_bits(header) + 7) // 8
    number, below, metadata = int.from_bytes(packet[:size].ljust(size, b"\0")), 8 * size, []
    for field in header.in_order:
        below -= field.width
        metadata.append({"metadata_id": field.id, "value": canonical(number >> below & field.ones)})
    return {"payload": packet[size:], "metadata": metadata}
