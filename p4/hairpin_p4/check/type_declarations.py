"""Checking the declarations of types and of signatures."""

from ..parse import syntax
from ..source import ProgramError
from . import calls, rules, tree, types
from .annotations import field_lists, read_annotations
from .conversions import constant_number, convert, is_known
from .expressions import check_declared_type, check_expression, check_type
from .scope import Scope, require_distinct

Arguments = tuple[types.Type, ...] | None
"""What a generic declaration's type parameters stand for, when it is checked for one use."""

_KINDS = {"struct": types.Struct, "header": types.Header, "header_union": types.Union}


def declare_typedef(node: syntax.Typedef, scope: Scope) -> None:
    written = node.type
    if isinstance(written, syntax.Struct | syntax.Enum):
        declare_struct(written, scope) if isinstance(written, syntax.Struct) else declare_enum(
            written, scope
        )
        written = syntax.NamedType(written.span, written.name)
    type_ = check_type(written, scope)
    if isinstance(node, syntax.Newtype):
        if types.scalar_width(type_) is None:
            raise ProgramError(node.type.span, f"'type' cannot be based on {type_}")
        type_ = types.Alias(
            node.name.text, type_, annotations=read_annotations(node.annotations, scope)
        )
    scope.declare(node.name, type_)


def declare_struct(node: syntax.Struct, scope: Scope) -> None:
    inner = scope.nested()
    placeholders = declare_type_parameters(node.type_parameters, inner)
    struct = _KINDS[node.keyword.text](node.name.text, {})
    struct.annotations = read_annotations(node.annotations, scope)
    for field in node.fields:
        name, type_ = field.name.text, check_declared_type(field, inner)
        if name in struct.fields:
            raise ProgramError(field.name.span, f"'{name}' is already a field")
        rules.check_field(field.type.span, type(struct), type_)
        struct.fields[name] = type_
        if indexes := field_lists(field.annotations, inner):
            struct.field_lists[name] = indexes
        struct.field_annotations[name] = read_annotations(field.annotations, inner)
    scope.declare(
        node.name,
        types.GenericStruct(struct.name, placeholders, struct) if placeholders else struct,
    )


def declare_enum(node: syntax.Enum, scope: Scope) -> None:
    base = check_type(node.type, scope) if node.type else None
    if base is not None and not isinstance(base, types.Bits):
        raise ProgramError(node.name.span, f"an enum cannot be based on {base}")
    enum = types.Enum(
        node.name.text, base=base, annotations=read_annotations(node.annotations, scope)
    )
    _add_members(enum, node.members, scope.nested())
    scope.declare(node.name, enum)


def declare_members(node: syntax.MemberList, scope: Scope) -> None:
    if node.keyword.text == "error":
        _add_members(scope.errors, node.members, scope)
        return
    for member in node.members:
        if member.name.text in scope.match_kinds:
            raise ProgramError(member.span, f"'{member.name.text}' is already a match kind")
        scope.match_kinds.add(member.name.text)


def declare_extern(node: syntax.ExternObject, scope: Scope) -> None:
    inner = scope.nested()
    extern = tree.Extern(node.name.text, declare_type_parameters(node.type_parameters, inner))
    scope.declare(node.name, extern)
    for written in node.methods:
        is_constructor = isinstance(written, syntax.Constructor)
        if is_constructor != (written.name.text == extern.name):
            message = "a method has a return type, and a constructor has none"
            raise ProgramError(written.name.span, message)
        if isinstance(written, syntax.Method):
            method = check_prototype(written, inner.nested())
        else:
            parameters = check_constructor_parameters(written.parameters, inner.nested())
            method = tree.Prototype(written.span, extern.name, (), parameters, extern)
        method.annotations = read_annotations(written.annotations, scope)
        namesakes = (other.parameters for other in extern.methods if other.name == method.name)
        require_distinct(written.name, method.parameters, namesakes)
        extern.methods.append(method)
        if isinstance(written, syntax.AbstractMethod):
            extern.abstract_methods.append(method)


def check_prototype(
    node: syntax.Method, scope: Scope, arguments: Arguments = None
) -> tree.Prototype:
    """Declares the parameters in `scope`, as does check_signature."""
    placeholders = declare_type_parameters(node.type_parameters, scope, arguments)
    result = check_type(node.result, scope)
    parameters = check_parameters(node.parameters, scope)
    return tree.Prototype(node.name.span, node.name.text, placeholders, parameters, result)


def check_signature(
    node: syntax.BlockType, scope: Scope, arguments: Arguments = None
) -> tree.Signature:
    placeholders = declare_type_parameters(node.type_parameters, scope, arguments)
    check = check_constructor_parameters if node.keyword.text == "package" else check_parameters
    return tree.Signature(
        node.name.text, placeholders, node.keyword.text, check(node.parameters, scope)
    )


def check_parameters(
    nodes: tuple[syntax.Parameter, ...], scope: Scope
) -> tuple[tree.Variable, ...]:
    parameters = []
    for node in nodes:
        type_ = check_type(node.type, scope)
        if type_ is types.VOID or _names_a_block(node.type, scope):
            raise ProgramError(node.type.span, f"a parameter cannot have the type {type_}")
        direction = node.direction.text if node.direction else ""
        calls.check_direction(node.span, direction, type_)
        parameter = tree.Variable(node.name.span, node.name.text, type_, direction)
        parameter.annotations = read_annotations(node.annotations, scope)
        if node.default:
            default = check_expression(node.default, scope)
            # Each call sees whether a parser or control fits.
            is_block = isinstance(default, tree.Construct) and default.block
            parameter.default = default if is_block else convert(default, type_)
            if parameter.is_written_back or not _is_closed(parameter.default):
                raise ProgramError(node.default.span, "only an input can have a constant default")
        scope.declare(node.name, parameter)
        parameters.append(parameter)
    return tuple(parameters)


def check_constructor_parameters(
    nodes: tuple[syntax.Parameter, ...], scope: Scope
) -> tuple[tree.Variable, ...]:
    for node in nodes:
        if node.direction:
            raise ProgramError(node.direction.span, "a constructor's parameter takes no direction")
    return check_parameters(nodes, scope)


def declare_type_parameters(
    nodes: syntax.TypeParameters, scope: Scope, arguments: Arguments = None
) -> tuple[types.Placeholder, ...]:
    """With `arguments`, the names stand for those, and there are no placeholders."""
    placeholders = []
    for at, node in enumerate(nodes or ()):
        if not isinstance(node, syntax.NamedType) or node.arguments:
            raise ProgramError(node.span, "expected the name of a type parameter")
        if not arguments:
            placeholders.append(types.Placeholder(node.name.text))
        scope.declare(node.name, arguments[at] if arguments else placeholders[-1])
    return tuple(placeholders)


def _names_a_block(node: syntax.Type, scope: Scope) -> bool:
    """As against a parser's or control's type, which has no body."""
    return isinstance(node, syntax.NamedType) and isinstance(
        scope.names.get(node.name.text), tree.Block
    )


def _is_closed(value: tree.Expression) -> bool:
    """Whether it is known when compiling, and names no other parameter."""
    is_parameter = isinstance(value, tree.Reference) and isinstance(value.target, tree.Variable)
    return is_known(value) and not is_parameter and all(map(_is_closed, tree.operands(value)))


def _add_members(enum: types.Enum, nodes: tuple[syntax.Enumerator, ...], scope: Scope) -> None:
    for node in nodes:
        if node.name.text in enum.members:
            raise ProgramError(node.name.span, f"{enum} already has '{node.name.text}'")
        if (node.value is None) != (enum.base is None):
            message = "members have values if, and only if, the enum has a type such as bit<8>"
            raise ProgramError(node.span, message)
        value = len(enum.members)
        if node.value and enum.base:
            value = constant_number(check_expression(node.value, scope), "a member's value")
            if enum.base.wrap(value) != value:
                raise ProgramError(node.value.span, f"{value} does not fit in {enum.base}")
        enum.members[node.name.text] = value
        if enum.base:  # later members may name it
            scope.declare(node.name, tree.Literal(node.span, enum, value))
