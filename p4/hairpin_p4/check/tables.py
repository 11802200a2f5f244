"""Checking tables."""

from dataclasses import replace
from itertools import compress

from ..parse import syntax
from ..source import ProgramError, suggestion, unsupported
from . import calls, tree, types
from .annotations import read_annotations
from .conversions import as_number, convert, is_known
from .expressions import check_arguments, check_expression, check_type, meaning_of
from .keysets import check_keysets
from .names import key_name
from .priorities import priorities
from .scope import Scope

_PROPERTIES = (
    "key",
    "actions",
    "default_action",
    "entries",
    "size",
    "implementation",
    "counters",
    "meters",
    "support_timeout",
    "largest_priority_wins",
    "priority_delta",
)
_PROPERTY_NAMES = {
    syntax.KeyProperty: "key",
    syntax.ActionsProperty: "actions",
    syntax.EntriesProperty: "entries",
}


def check_table(node: syntax.Table, scope: Scope) -> tree.Table:
    table = tree.Table(
        node.name.span, node.name.text, annotations=read_annotations(node.annotations, scope)
    )
    seen = set()
    # The other properties refer to the key and the actions, wherever those stand.
    for part in sorted(node.properties, key=_comes_later):
        name = part.name.text if isinstance(part, syntax.Property) else _PROPERTY_NAMES[type(part)]
        if name in seen:
            raise ProgramError(part.span, f"the table already has '{name}'")
        seen.add(name)
        match part:
            case syntax.KeyProperty(elements=elements):
                table.keys = [_key(element, scope) for element in elements]
            case syntax.ActionsProperty(actions=references):
                for reference in references:
                    table.actions.append(_listed_action(reference.action, table, scope))
                    annotations = read_annotations(reference.annotations, scope)
                    table.action_annotations[table.actions[-1].callee.name] = annotations
            case syntax.EntriesProperty(const=const, entries=entries):
                if any(
                    isinstance(later, syntax.KeyProperty) and later.span.start > part.span.start
                    for later in node.properties
                ):
                    raise ProgramError(part.span, "a table's entries come after its key")
                table.const_entries = const is not None
                ranks = priorities(node, part, scope)
                table.entries = [
                    _entry(*each, table, scope) for each in zip(entries, ranks, strict=True)
                ]
            case syntax.Property():
                table.property_annotations[name] = read_annotations(part.annotations, scope)
                _property(part, table, scope)
    if "actions" not in seen:
        raise ProgramError(node.name.span, "a table needs an 'actions' list")
    if table.default is None:
        _default_to_no_action(table, scope)
    _drop_empty_keys(table)
    return table


def check_value_set(node: syntax.ValueSet, scope: Scope) -> tree.ValueSet:
    match [check_type(each, scope) for each in node.types]:
        case [type_] if types.is_data(type_):
            fields = {name or "value": leaf for name, leaf in types.leaves(type_)}
        case _:
            fields = {}
    if not fields or not all(map(types.scalar_width, fields.values())):
        raise ProgramError(node.span, "a value set holds numbers, or structs or tuples of them")
    value_set = tree.ValueSet(
        node.name.span,
        node.name.text,
        [tree.Key(name, "ternary", tree.Discard(node.span, its)) for name, its in fields.items()],
        size=_size(node.size, scope),
        annotations=read_annotations(node.annotations, scope),
        const_default=True,
        element=type_,
    )
    nothing = tree.Action(node.span, "NoAction", (), (), types.VOID)
    value_set.default = tree.Call(node.span, types.VOID, nothing, None, {})
    value_set.actions.append(value_set.default)
    return value_set


def _drop_empty_keys(table: tree.Table) -> None:
    """A key of `bit<0>` matches every entry, so a lookup need not know of it."""
    table.written_keys = table.keys
    has_bits = [bool(types.scalar_width(key.value.type)) for key in table.keys]
    if table.keys and not any(has_bits):
        raise unsupported(table.span, "a table whose keys have no bits")
    table.keys = list(compress(table.keys, has_bits))
    for entry in table.entries:
        entry.keysets = list(compress(entry.keysets, has_bits))


def _size(node: syntax.Expression, scope: Scope) -> tree.Expression:
    size = as_number(check_expression(node, scope))
    if not is_known(size) or not (size.type is types.INTEGER or isinstance(size.type, types.Bits)):
        raise ProgramError(size.span, "a size must be a number that is known when compiling")
    return size


def _comes_later(part: syntax.Node) -> bool:
    return not isinstance(part, syntax.KeyProperty | syntax.ActionsProperty)


def _key(node: syntax.KeyElement, scope: Scope) -> tree.Key:
    value = check_expression(node.value, scope)
    if types.scalar_width(value.type) is None:
        raise ProgramError(value.span, f"a key cannot have the type {value.type}")
    kind = node.match_kind.text
    if kind not in scope.match_kinds:
        message = f"'{kind}' is not a match kind{suggestion(kind, scope.match_kinds)}"
        raise ProgramError(node.match_kind.span, message)
    annotations = read_annotations(node.annotations, scope)
    given = annotations.get("name")
    return tree.Key(given.text if given else key_name(value), kind, value, annotations)


def _action_and_arguments(
    node: syntax.Expression, scope: Scope
) -> tuple[tree.Action, list[calls.Argument]]:
    name, arguments = (node.callee, node.arguments) if isinstance(node, syntax.Call) else (node, ())
    action = meaning_of(name, scope)
    if not isinstance(action, tree.Action):
        raise ProgramError(name.span, "this is not an action")
    return action, check_arguments(arguments, replace(scope, in_action_list=True))


def _listed_action(node: syntax.Expression, table: tree.Table, scope: Scope) -> tree.Call:
    action, arguments = _action_and_arguments(node, scope)
    if any(listed.callee.name == action.name for listed in table.actions):
        raise ProgramError(node.span, f"'{action.name}' is already in the list")
    directional = tuple(parameter for parameter in action.parameters if parameter.direction)
    bound = calls.bind(node.span, replace(action, parameters=directional), arguments, {})
    return tree.Call(node.span, types.VOID, action, None, bound)


def _bound_action(
    node: syntax.Expression, table: tree.Table, scope: Scope, barred: str
) -> tree.Call:
    """`barred` is the annotation that keeps an action from this place."""
    action, arguments = _action_and_arguments(node, scope)
    listed = next((call for call in table.actions if call.callee is action), None)
    if not listed:
        raise ProgramError(node.span, f"'{action.name}' is not among the table's actions")
    if table.scope_of(action) == barred:
        raise ProgramError(node.span, f"'{action.name}' is @{barred} in this table")
    bound = calls.bind(node.span, action, arguments, {})
    for name, argument in listed.arguments.items():
        if not _are_alike(bound[name], argument):
            raise ProgramError(
                bound[name].span, f"'{name}' must be as in the table's list of actions"
            )
    return tree.Call(node.span, types.VOID, action, None, bound)


def _are_alike(one: tree.Expression, other: tree.Expression) -> bool:
    if isinstance(one, tree.Aggregate) and isinstance(other, tree.Aggregate):
        return all(_are_alike(item, other.items[name]) for name, item in one.items.items())
    return repr(one) == repr(other)  # which leaves out where they stand


def _entry(node: syntax.Entry, priority: int, table: tree.Table, scope: Scope) -> tree.Entry:
    if not table.keys:
        raise ProgramError(node.span, "a table with no key cannot have entries")
    keysets = check_keysets(node.keysets, [key.value.type for key in table.keys], scope)
    if node.priority and all(key.match_kind in ("exact", "lpm") for key in table.keys):
        raise ProgramError(node.priority.span, "exact and lpm keys leave no use for a priority")
    action = _bound_action(node.action, table, scope, "defaultonly")
    return tree.Entry(node.span, keysets, action, priority, node.const is not None)


def _property(node: syntax.Property, table: tree.Table, scope: Scope) -> None:
    match node.name.text:
        case "default_action":
            table.default = _bound_action(node.value, table, scope, "tableonly")
            table.const_default = node.const is not None
        case "size":
            table.size = _size(node.value, scope)
        case "implementation":
            _implementation(check_expression(node.value, scope), table)
        case "counters":
            table.counter = _extern(node.value, "direct_counter", scope)
        case "meters":
            table.meters = _extern(node.value, "direct_meter", scope)
        case "support_timeout":
            value = convert(check_expression(node.value, scope), types.BOOL)
            if not isinstance(value, tree.Literal):
                raise ProgramError(value.span, "support_timeout must be known when compiling")
            table.support_timeout = bool(value.value)
        case "largest_priority_wins" | "priority_delta":
            pass  # read with the entries
        case name:
            # P4 lets a program add properties for other targets, but a misspelling is likelier.
            if hint := suggestion(name, _PROPERTIES):
                raise ProgramError(node.name.span, f"a table has no property '{name}'{hint}")
            check_expression(node.value, scope)
            scope.warnings.append(ProgramError(node.name.span, f"the property '{name}' is ignored"))


def _extern(node: syntax.Expression, name: str, scope: Scope) -> tree.Expression:
    value = check_expression(node, scope)
    if str(types.unspecialise(value.type)[0]) != name:
        raise ProgramError(value.span, f"expected a {name}, found {value.type}")
    return value


def _implementation(value: tree.Expression, table: tree.Table) -> None:
    if str(value.type) in ("action_profile", "action_selector"):
        table.implementation = value
        return
    if isinstance(value, tree.Reference) and isinstance(value.target, tree.Instance):
        value = value.target.value
    if not isinstance(value, tree.Construct) or "size" not in value.arguments:
        message = "expected an action_profile, an action_selector, a hash_table or an array_table"
        raise ProgramError(value.span, message)
    table.size = table.size or value.arguments["size"]


def _default_to_no_action(table: tree.Table, scope: Scope) -> None:
    table.default = next((call for call in table.actions if call.callee.name == "NoAction"), None)
    if table.default is None:
        name = syntax.GlobalName(table.span, syntax.Word(table.span, "NoAction"))
        table.default = _listed_action(name, table, scope)
        table.actions.append(table.default)
