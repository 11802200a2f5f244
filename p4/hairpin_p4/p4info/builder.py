"""Builds P4Info from a program's inventory."""

from collections.abc import Collection, Iterator

from ..check import tree, types
from ..check.annotated import Annotations, public_name
from ..check.flatten import Leaf, leaves
from ..ir.expressions import Const
from ..lower.inventory import Action, Inventory, Table, take_inventory
from ..lower.tables import DEFAULT_SIZE
from ..lower.values import Object
from ..protobufs import Message, config
from ..source import ProgramError
from .annotations import annotate, document, number, string
from .ids import Symbol, Symbols, field_ids
from .package import describe_package
from .type_specs import TypeSpecs, as_bytes, controller_width

_KINDS_OF_EXTERN = {
    "action_profile": "ACTION_PROFILE",
    "action_selector": "ACTION_PROFILE",
    "counter": "COUNTER",
    "CounterArray": "COUNTER",
    "direct_counter": "DIRECT_COUNTER",
    "meter": "METER",
    "direct_meter": "DIRECT_METER",
    "register": "REGISTER",
}
_UNITS = {"packets": "PACKETS", "bytes": "BYTES", "packets_and_bytes": "BOTH"}
_SCOPES = {None: "TABLE_AND_DEFAULT", "tableonly": "TABLE_ONLY", "defaultonly": "DEFAULT_ONLY"}
_MATCH_KINDS = ("exact", "lpm", "ternary", "range", "optional")
_SELECTOR_SETTINGS = ("max_group_size", "selector_size_semantics", "max_member_weight")


def build_p4info(program: tree.Program) -> Message:
    """For a program that was lowered without an error. A bad @id or the like is a ProgramError."""
    return _Builder(program, take_inventory(program)).build()


class _Builder:
    def __init__(self, program: tree.Program, inventory: Inventory) -> None:
        self._program, self._inventory = program, inventory
        self._tables = [its for its in inventory.resources if isinstance(its, Table)]
        self._headers = [its for its in program.headers if "controller_header" in its.annotations]
        self._symbols = Symbols(symbol for symbol in self._all_symbols() if symbol.kind)
        self._p4info = config.P4Info()
        self._types = TypeSpecs(self._p4info.type_info)
        self._added: set[int] = set()

    def build(self) -> Message:
        describe_package(self._p4info.pkg_info, self._program.main)
        for action in self._inventory.actions.values():
            if "hidden" not in action.declaration.annotations:
                self._add_action(action)
        for resource in self._inventory.resources:
            if isinstance(resource, Object):
                self._add_extern(resource)
            elif isinstance(resource.declaration, tree.ValueSet):
                self._add_value_set(resource, resource.declaration.element)
            elif "hidden" not in resource.declaration.annotations:
                self._add_table(resource, resource.declaration)
        for name, type_ in self._inventory.digests.items():
            self._add("digests", Symbol("DIGEST", name, {})).type_spec.CopyFrom(
                self._types.spec(type_)
            )
        for header in self._headers:
            if "hidden" not in header.annotations:
                self._add_controller_header(header)
        if self._inventory.calls_extern_function:  # p4c's has an empty one then
            self._p4info.type_info.SetInParent()
        return self._p4info

    def _all_symbols(self) -> Iterator[Symbol]:
        yield from map(_symbol, self._inventory.actions.values())
        yield from map(_symbol, self._inventory.resources)
        yield from (_symbol(extern) for table in self._tables for extern in table.attached.values())
        yield from (Symbol("DIGEST", name, {}) for name in self._inventory.digests)
        yield from map(_symbol, self._headers)

    def _id(self, of: Action | Table | Object) -> int:
        symbol = _symbol(of)
        return self._symbols.id(symbol.kind, symbol.name)

    def _add(self, field: str, symbol: Symbol, hidden: Collection[str] = ()) -> Message:
        """A new member of one of P4Info's lists, with its preamble."""
        message, name = getattr(self._p4info, field).add(), symbol.name
        preamble = message.preamble
        preamble.id, preamble.name = self._symbols.id(symbol.kind, name), name
        preamble.alias = self._symbols.alias(name)
        if preamble.id in self._added:
            given = symbol.annotations.get("name") or self._program.main
            raise ProgramError(given.span, f"two {field.replace('_', ' ')} have the name {name}")
        self._added.add(preamble.id)
        document(preamble, symbol.annotations, hidden)
        return message

    # ---- Actions and tables

    def _add_action(self, action: Action) -> None:
        message = self._add("actions", _symbol(action))
        for id_, leaf in _parameters(action.declaration) if action.has_data else ():
            parameter = message.params.add(id=id_, name=leaf.name)
            document(parameter, leaf.annotations)
            self._types.describe_scalar(parameter, leaf.type)
            if isinstance(leaf.type, types.Enum) and not leaf.type.base:
                parameter.type_name.name = public_name(leaf.type.name, leaf.type.annotations)

    def _add_table(self, table: Table, declared: tree.Table) -> None:
        message = self._add("tables", _symbol(table))
        self._p4info.type_info.SetInParent()
        self._add_keys(message, declared.written_keys)
        for action in table.actions:
            self._add_action_reference(message, action, declared)
        self._set_default(message, table)
        message.size = table.size or DEFAULT_SIZE
        message.is_const_table = declared.const_entries
        message.has_initial_entries = bool(declared.entries)
        if declared.support_timeout:
            message.idle_timeout_behavior = config.Table.NOTIFY_CONTROL
        for name, extern in table.attached.items():
            if name == "implementation":
                message.implementation_id = self._id(extern)
            else:
                message.direct_resource_ids.append(self._id(extern))
                direct = self._add(f"direct_{name}", _symbol(extern))
                direct.direct_table_id = message.preamble.id
                direct.spec.unit = _unit(extern)

    def _add_keys(self, table: Message, keys: list[tree.Key]) -> None:
        for id_, key in zip(field_ids([key.annotations for key in keys]), keys, strict=True):
            if key.match_kind != "selector":
                field = table.match_fields.add(id=id_, name=key.name)
                document(field, key.annotations)
                self._types.describe_scalar(field, key.value.type)
                _set_match_kind(field, key.match_kind)

    def _add_action_reference(self, message: Message, action: Action, table: tree.Table) -> None:
        described = self._inventory.actions[action.name].declaration
        if _signature(described) != _signature(action.declaration):
            raise ProgramError(action.declaration.span, f"two actions have the name {action.name}")
        annotations = table.action_annotations.get(action.declaration.name)
        if annotations is None:  # the NoAction of a table that names no default
            message.action_refs.add(
                id=self._id(action), annotations=["@defaultonly"], scope="DEFAULT_ONLY"
            )
        else:
            scope = _SCOPES[table.scope_of(action.declaration)]
            annotate(message.action_refs.add(id=self._id(action), scope=scope), annotations)

    def _set_default(self, message: Message, table: Table) -> None:
        call = table.declaration.default
        assert call
        action = next(action for action in table.actions if action.declaration is call.callee)
        default, data = message.initial_default_action, iter(table.default_data)
        default.action_id = self._id(action)
        if table.declaration.const_default:
            message.const_default_action_id = default.action_id
        for id_, leaf in _parameters(action.declaration):
            if width := types.scalar_width(leaf.type):
                value = as_bytes(next(data), max(width, controller_width(leaf.type)))
                default.arguments.add(param_id=id_, value=value)

    def _add_value_set(self, value_set: Table, element: types.Type) -> None:
        message = self._add("value_sets", _symbol(value_set))
        message.size = value_set.size
        for id_, leaf in _numbered(list(leaves(element, "", {}))):
            field = message.match.add(
                id=id_, name=leaf.name, bitwidth=types.scalar_width(leaf.type)
            )
            kind = leaf.annotations.get("match")
            _set_match_kind(field, kind.body if kind else "exact")
            document(field, leaf.annotations, ["match"])

    # ---- Externs and packets

    def _add_extern(self, extern: Object) -> None:
        self._p4info.type_info.SetInParent()
        kind = (symbol := _symbol(extern)).kind
        if kind == "REGISTER" and _size(extern) >> 31:
            problem = f"the size of {extern.name} is more than P4Info can hold"
            raise ProgramError(self._program.main.span, problem)
        if kind == "ACTION_PROFILE":
            self._add_profile(extern)
        elif kind == "REGISTER":
            message = self._add("registers", symbol)
            message.size = _size(extern)
            message.type_spec.CopyFrom(self._types.spec(types.decompose(extern.type)[1][0]))
        elif kind in ("COUNTER", "METER"):
            message = self._add(f"{kind.lower()}s", symbol)
            message.size, message.spec.unit = _size(extern), _unit(extern)

    def _add_profile(self, profile: Object) -> None:
        message = self._add("action_profiles", _symbol(profile), _SELECTOR_SETTINGS)
        users = (its for its in self._tables if its.attached.get("implementation") is profile)
        message.table_ids.extend(map(self._id, sorted(users, key=lambda table: table.name)))
        message.size, message.with_selector = _size(profile), "algorithm" in profile.arguments
        if message.with_selector:
            _set_group_limits(message, profile.annotations)

    def _add_controller_header(self, header: types.Header) -> None:
        name = string(annotation := header.annotations["controller_header"])
        if any(other.preamble.name == name for other in self._p4info.controller_packet_metadata):
            raise ProgramError(annotation.span, f"two controller headers have the name {name}")
        message = self._add("controller_packet_metadata", _symbol(header))
        message.preamble.name = message.preamble.alias = name
        for id_, leaf in _numbered(list(leaves(header, "", {}))):
            if "hidden" not in leaf.annotations:
                metadata = message.metadata.add(id=id_, name=leaf.name)
                annotate(metadata, leaf.annotations)
                self._types.describe_scalar(metadata, leaf.type)


def _symbol(of: Action | Table | Object | types.Header) -> Symbol:
    match of:
        case Action(name, declaration):
            return Symbol("ACTION", name, declaration.annotations)
        case Table(name, declaration):
            kind = "VALUE_SET" if isinstance(declaration, tree.ValueSet) else "TABLE"
            return Symbol(kind, name, declaration.annotations)
        case Object():
            kind = _KINDS_OF_EXTERN.get(str(types.unspecialise(of.type)[0]), "")
            return Symbol(kind, of.name, of.annotations)
    return Symbol("CONTROLLER_HEADER", public_name(of.name, of.annotations), of.annotations)


def _parameters(action: tree.Action) -> list[tuple[int, Leaf]]:
    return _numbered(
        [leaf for its in action.data for leaf in leaves(its.type, its.public_name, its.annotations)]
    )


def _signature(action: tree.Action) -> list[tuple[str, types.Type]]:
    return [(parameter.public_name, parameter.type) for parameter in action.data]


def _numbered(fields: list[Leaf]) -> list[tuple[int, Leaf]]:
    return list(zip(field_ids([field.annotations for field in fields]), fields, strict=True))


def _set_match_kind(field: Message, kind: str) -> None:
    if kind in _MATCH_KINDS:
        field.match_type = config.MatchField.MatchType.Value(kind.upper())
    else:
        field.other_match_type = kind


def _size(extern: Object) -> int:
    size = extern.arguments.get("size") or extern.arguments["max_index"]
    assert isinstance(size, Const)
    return size.value


def _unit(extern: Object) -> str:
    """A CounterArray holds one number at each index, which P4Info calls its packets."""
    unit = extern.arguments.get("type")
    return _UNITS[unit.label] if isinstance(unit, Const) else "PACKETS"


def _set_group_limits(selector: Message, annotations: Annotations) -> None:
    size, semantics, weight = map(annotations.get, _SELECTOR_SETTINGS)
    if size:
        selector.max_group_size = number(size)
    if semantics:
        if (name := string(semantics).lower()) not in ("sum_of_weights", "sum_of_members"):
            message = '@selector_size_semantics takes "sum_of_weights" or "sum_of_members"'
            raise ProgramError(semantics.span, message)
        getattr(selector, name).SetInParent()
    if weight and selector.HasField("sum_of_members"):
        selector.sum_of_members.max_member_weight = number(weight)
