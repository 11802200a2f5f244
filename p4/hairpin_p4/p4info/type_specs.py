"""P4's types, as P4Info describes them."""

from ..check import types
from ..check.annotated import public_name
from ..check.annotations import TRANSLATION
from ..check.flatten import leaves
from ..protobufs import Message, config
from .annotations import annotate, number


def as_bytes(value: int, width: int) -> bytes:
    return (value % (1 << width)).to_bytes(-(-width // 8))


class TypeSpecs:
    """Each named type that it is asked about goes into `type_info`, with those that it holds."""

    def __init__(self, type_info: Message) -> None:
        self._info = type_info

    def describe_scalar(self, message: Message, type_: types.Type) -> None:
        """Set the `bitwidth` and `type_name` of a match field, parameter or packet's metadata."""
        self.spec(type_)
        message.bitwidth = controller_width(type_)
        if isinstance(type_, types.Alias):
            message.type_name.name = type_.name

    def spec(self, type_: types.Type) -> Message:
        """A P4DataTypeSpec."""
        self._info.SetInParent()
        return config.P4DataTypeSpec(**self._fields(type_))

    def _fields(self, type_: types.Type) -> dict[str, object]:
        match type_:
            case types.Bits() | types.Varbit():
                return {"bitstring": _bitstring(type_)}
            case types.Stack(types.Header() | types.Union() as element, size):
                ((kind, name),) = self._fields(element).items()
                return {f"{kind}_stack": {kind: name, "size": size}}
            case types.Tuple() | types.Stack():
                parts = types.components(type_) or {}
                return {"tuple": {"members": list(map(self.spec, parts.values()))}}
            case types.Enum(name="error", members=members):
                self._info.error.members[:] = members
                return {"error": {}}
            case types.Struct() | types.Enum() | types.Alias():
                return self._named(type_)
        return {"bool": {}}

    def _named(self, type_: types.Struct | types.Enum | types.Alias) -> dict[str, object]:
        name = public_name(type_.name, type_.annotations)
        if name not in (described := getattr(self._info, f"{_kind(type_)}s")):
            if isinstance(type_, types.Struct):
                self._add_fields(described[name], type_)
            elif isinstance(type_, types.Enum):
                _add_members(described[name], type_)
            else:
                self._add_base(described[name], type_)
        return {_kind(type_): {"name": name}}

    def _add_fields(self, message: Message, struct: types.Struct) -> None:
        if isinstance(struct, types.Header):
            for leaf in leaves(struct, "", {}):
                message.members.add(name=leaf.name, type_spec=_bitstring(leaf.type))
            return
        for field, type_ in struct.fields.items():
            name = public_name(field, struct.field_annotations.get(field, {}))
            if isinstance(struct, types.Union):
                message.members.add(name=name, header=self.spec(type_).header)
            else:
                message.members.add(name=name, type_spec=self.spec(type_))

    def _add_base(self, message: Message, alias: types.Alias) -> None:
        annotate(message, alias.annotations, ["p4runtime_translation"])
        original = self.spec(types.without_aliases(alias))
        if not (translation := _translation(alias)):
            message.original_type.CopyFrom(original)
            return
        message.translated_type.uri, width = translation
        if width:
            message.translated_type.sdn_bitwidth = width
        else:
            message.translated_type.sdn_string.SetInParent()


def controller_width(type_: types.Type) -> int:
    """It is 0 for what a controller gives as a string."""
    if translation := _translation(type_):
        return translation[1]
    return types.wire_width(type_) or 0


def _translation(type_: types.Type) -> tuple[str, int] | None:
    """The URI and the width that @p4runtime_translation gives."""
    given = isinstance(type_, types.Alias) and type_.annotations.get("p4runtime_translation")
    if not given or not (parts := TRANSLATION.fullmatch(given.body)):
        return None
    return parts["uri"], number(given, text=parts["width"]) if parts["width"] else 0


def _kind(type_: types.Type) -> str:
    match type_:
        case types.Header():
            return "header"
        case types.Union():
            return "header_union"
        case types.Struct():
            return "struct"
        case types.Enum(base=base):
            return "serializable_enum" if base else "enum"
    return "new_type"


def _add_members(message: Message, enum: types.Enum) -> None:
    for name, value in enum.members.items():
        member = message.members.add(name=name)
        if enum.base:
            member.value = as_bytes(value, enum.base.width)
    if enum.base:
        message.underlying_type.bitwidth = enum.base.width


def _bitstring(type_: types.Type) -> dict[str, object]:
    held = types.representation(type_)
    if isinstance(held, types.Varbit):
        return {"varbit": {"max_bitwidth": held.width}}
    return {"int" if types.is_signed(held) else "bit": {"bitwidth": types.scalar_width(held)}}
