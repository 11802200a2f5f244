"""The names by which the control plane knows keys and actions, which are those that p4c gives."""

from ..source import ProgramError
from . import tree, types

_FORMATS = {2: "#b", 8: "#o", 10: "d", 16: "#x"}


def key_name(value: tree.Expression) -> str:
    """Of a key that has no @name, such as `hdr.ipv4.$valid$` or `hdr.tcp.flags & 0x12`."""
    match value:
        case tree.Reference(name=name):
            return name
        case tree.Literal(value=number, radix=radix):
            return format(number, _FORMATS[radix])
        case tree.Member(base=tree.Expression(type=types.Struct() as struct) as base, name=name):
            if given := struct.field_annotations.get(name, {}).get("name"):
                name = given.text
            return name[1:] if name.startswith(".") else f"{key_name(base)}.{name}"
        case tree.Member(base=base, name=position):
            return f"{key_name(base)}[{position}]"
        case tree.Element(base=base, index=index):
            return f"{key_name(base)}[{key_name(index)}]"
        case tree.Slice(base=base, low=low, type=type_):
            return f"{key_name(base)}[{low + type_.width - 1}:{low}]"
        case tree.Binary(operator="&", left=left, right=right):
            return f"{key_name(left)} & {key_name(right)}"
        case tree.Cast(operand=operand) if operand.span == value.span:  # P4's, not the program's
            return key_name(operand)
        case tree.Call(receiver=tree.Expression(type=types.Struct()) as header):
            return f"{key_name(header)}.$valid$"
    raise ProgramError(
        value.span, 'a computed key needs a name: add @name("...") after its match kind'
    )


def check_action_names(declarations: list[tree.Declaration]) -> None:
    """No two actions may have one name, once that of their control is put before it."""
    seen = set()
    for declaration in declarations:
        is_block = isinstance(declaration, tree.Block)
        for action in declaration.locals if isinstance(declaration, tree.Block) else [declaration]:
            if isinstance(action, tree.Action):
                owner = declaration if is_block and not _is_absolute(action) else None
                if (owner, action.public_name) in seen:
                    raise ProgramError(
                        action.span, f"two actions have the name {action.public_name}"
                    )
                seen.add((owner, action.public_name))


def _is_absolute(action: tree.Action) -> bool:
    return "name" in action.annotations and action.annotations["name"].text.startswith(".")
