"""P4Data, for registers and digests. The daemon has such a value as its leaves, in order."""

from collections.abc import Iterator

from hairpin_p4.protobufs import Message

from ..events import Field as Leaf
from .errors import Code, StatusError, invalid, unimplemented
from .fields import Members, canonical


class Types:
    """A P4Info's type_info."""

    def __init__(self, type_info: Message) -> None:
        self._info = type_info

    def write(self, spec: Message, leaves: Iterator[Leaf]) -> Members:
        """A P4Data of this type, from as many of the leaves as it takes."""
        spec = self._original(spec)
        match kind := spec.WhichOneof("type_spec"):
            case "struct" | "tuple":
                return {kind: {"members": [self.write(part, leaves) for part in self._parts(spec)]}}
            case "header":
                return {kind: self._header(spec.header.name, leaves)}
            case "header_union":
                return {kind: self._union(spec.header_union.name, leaves)}
            case "header_stack":
                name, size = spec.header_stack.header.name, spec.header_stack.size
                return {kind: {"entries": [self._header(name, leaves) for _ in range(size)]}}
            case "header_union_stack":
                stack = spec.header_union_stack
                name = stack.header_union.name
                return {kind: {"entries": [self._union(name, leaves) for _ in range(stack.size)]}}
            case "bool":
                return {kind: bool(next(leaves))}
            case "enum" | "error":
                return {kind: next(leaves)}
        leaf = next(leaves)
        if isinstance(leaf, bytes):
            return {"varbit": {"bitstring": leaf, "bitwidth": 8 * len(leaf)}}
        name = "enum_value" if kind == "serializable_enum" else "bitstring"
        return {name: _bitstring(spec.bitstring, leaf)}

    def unpack(self, spec: Message, number: int, width: int) -> Members:
        """A P4Data, from a register's element of this width."""
        leaves, below = [], width
        for leaf, leaf_width in self._layout(spec, width):
            below -= leaf_width
            value = number >> below & (1 << leaf_width) - 1
            is_negative = leaf.bitstring.HasField("int") and value >> leaf_width - 1
            leaves.append(value - (1 << leaf_width) if is_negative else value)
        return self.write(spec, iter(leaves))

    def pack(self, spec: Message, data: Message, width: int) -> int:
        """The reverse."""
        number = 0
        for (leaf, leaf_width), given in zip(
            self._layout(spec, width), self._given(spec, data), strict=True
        ):
            number = number << leaf_width | _read_leaf(leaf, leaf_width, given)
        return number

    def _original(self, spec: Message) -> Message:
        """A translated type stays as it is, and is treated as a number."""
        while spec.HasField("new_type"):
            new_type = self._info.new_types[spec.new_type.name]
            if not new_type.HasField("original_type"):
                break
            spec = new_type.original_type
        return spec

    def _parts(self, spec: Message) -> list[Message]:
        if spec.HasField("tuple"):
            return list(spec.tuple.members)
        return [member.type_spec for member in self._info.structs[spec.struct.name].members]

    def _header(self, name: str, leaves: Iterator[Leaf]) -> Members:
        is_valid = next(leaves)
        members = self._info.headers[name].members
        values = [_bitstring(member.type_spec, next(leaves)) for member in members]
        return {"is_valid": True, "bitstrings": values} if is_valid else {}

    def _union(self, name: str, leaves: Iterator[Leaf]) -> Members:
        union: Members = {}
        for member in self._info.header_unions[name].members:
            if header := self._header(member.header.name, leaves):
                union = {"valid_header_name": member.name, "valid_header": header}
        return union

    def _leaves(self, spec: Message) -> list[Message]:
        spec = self._original(spec)
        if spec.WhichOneof("type_spec") in ("struct", "tuple"):
            return [leaf for part in self._parts(spec) for leaf in self._leaves(part)]
        return [spec]

    def _layout(self, spec: Message, width: int) -> list[tuple[Message, int]]:
        """Each leaf with its width."""
        leaves = self._leaves(spec)
        if len(leaves) == 1 and leaves[0].HasField("new_type"):
            return [(leaves[0], width)]
        return [(leaf, self._width(leaf)) for leaf in leaves]

    def _width(self, leaf: Message) -> int:
        match kind := leaf.WhichOneof("type_spec"):
            case "bool":
                return 1
            case "bitstring":
                return int(leaf.bitstring.bit.bitwidth or leaf.bitstring.int.bitwidth)
            case "serializable_enum":
                enum = self._info.serializable_enums[leaf.serializable_enum.name]
                return int(enum.underlying_type.bitwidth)
        raise unimplemented(f"a register that holds a value of the kind {kind}")

    def _given(self, spec: Message, data: Message) -> Iterator[Message]:
        spec = self._original(spec)
        if (kind := spec.WhichOneof("type_spec")) not in ("struct", "tuple"):
            yield data
            return
        parts, members = self._parts(spec), getattr(data, kind).members
        if not data.HasField(kind) or len(members) != len(parts):
            raise invalid(f"expected a {kind} of {len(parts)} members")
        for part, member in zip(parts, members, strict=True):
            yield from self._given(part, member)


def _bitstring(spec: Message, leaf: Leaf) -> bytes:
    if isinstance(leaf, bytes):
        return leaf
    number = int(leaf)
    if spec.HasField("int") or number < 0:
        return number.to_bytes(max(number, ~number).bit_length() // 8 + 1, signed=True)
    return canonical(number)


def _read_leaf(spec: Message, width: int, data: Message) -> int:
    """Its bits, as an unsigned number."""
    kinds = {"bool": "bool", "serializable_enum": "enum_value"}
    kind = kinds.get(spec.WhichOneof("type_spec"), "bitstring")
    if not data.HasField(kind):
        raise invalid(f"expected P4Data with the field {kind}")
    if kind == "bool":
        return int(data.bool)
    value, is_signed = getattr(data, kind), spec.bitstring.HasField("int")
    number, lowest = int.from_bytes(value, signed=is_signed), -(1 << width) // 2 * is_signed
    if not value or not lowest <= number < lowest + (1 << width):
        raise StatusError(Code.OUT_OF_RANGE, f"expected a value that fits in {width} bits")
    return number % (1 << width)
