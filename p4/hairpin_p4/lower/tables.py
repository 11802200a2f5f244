"""Lowers tables: their descriptions, and applying them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

from hairpin_abi import HP_MAX_DATA_BYTES, HP_MAX_KEY_BITS

from .. import masks
from ..check import tree, types
from ..ir import build, resources
from ..ir.expressions import (
    POINTER_WIDTH,
    Const,
    DefaultWord,
    Expression,
    Kind,
    Read,
    Var,
)
from ..ir.statements import Lookup, Note
from ..masks import Masked
from ..source import ProgramError, unsupported
from . import field_lists, roles, values
from .calls import Arguments
from .code import Lowerer
from .profiles import Profiles, pseudo_actions
from .records import DirectState, record_of
from .values import Composite, Object, Value

DEFAULT_SIZE = 1024
MAX_SIZE = 1 << 24
MAX_KEY_WIDTH = HP_MAX_KEY_BITS
MAX_DATA_WIDTH = 8 * HP_MAX_DATA_BYTES

_Pointers = dict[tuple[object, ...], Var]


class Tables:
    def __init__(self, code: Lowerer) -> None:
        self._code, self._out = code, code.out
        self._described: dict[tuple[Object, tree.Table], resources.Table] = {}
        self._profiles, self._direct = Profiles(code), DirectState(code)
        code.handlers["table.apply"] = self._apply

    @property
    def all(self) -> list[resources.Table]:
        return list(self._described.values())

    def contains(self, value_set: tree.ValueSet, key: list[Expression]) -> Expression:
        word = self.look_up(self._describe_once(value_set), value_set.name, key)
        return build.binary("!=", word, Const(32, 0))

    def look_up(self, table: resources.Table, name: str, key: list[Expression]) -> Var:
        """The entry's word, or 0."""
        out = self._out
        word = replace(out.names.variable(f"{name}_entry", 32), table=table)
        if key:
            by_offset = sorted(zip(table.keys, key, strict=True), key=lambda pair: pair[0].offset)
            whole = build.concat(value for _, value in by_offset)
            out.add(Lookup(out.span, word, table, tuple(build.cut(whole))))
        elif out.is_in_loop:
            out.assign(word, Const(32, 0))
        if trace := self._code.trace:
            shown = {field.name: value for field, value in zip(table.keys, key, strict=True)}
            branch = out.branch(build.binary("!=", word, Const(32, 0)))
            for body, kind in ((branch.then, "hit"), (branch.otherwise, "miss")):
                with out.into(body):
                    trace.add(kind, table.name, shown)
        return word

    def _describe_once(self, table: tree.Table) -> resources.Table:
        place = self._code.calls.owner, table
        if place not in self._described:
            self._described[place] = self._describe(table)
        return self._described[place]

    def _apply(self, call: tree.Call) -> Value:
        assert isinstance(call.receiver, tree.Reference)
        table = call.receiver.target
        assert isinstance(table, tree.Table)
        with self._out.as_annotated(table.annotations):
            return self._match_and_act(table)

    def _match_and_act(self, table: tree.Table) -> Value:
        out, described = self._out, self._describe_once(table)
        out.add(Note(out.span, f"table {described.name}"))
        key, selectors = self._keys(table)
        word = self.look_up(described, table.name, key)
        hit = out.copy(f"{table.name}_hit", build.binary("!=", word, Const(32, 0)))
        self._direct.update(described, word, hit)
        # A miss falls through to the last action. If that is the default, hits skip the test.
        last = len(described.actions) - 1
        misses_fall_through = described.const_default and described.default.action == last
        if not misses_fall_through:
            self._default_on_miss(described, word)
        if described.profile:
            self._profiles.resolve(described, word, selectors)
        if described.meter:
            self._direct.colour_before_action(table, described.meter)

        action = build.bits(word, 0, described.action_bits)
        rest = out.body
        pointers: _Pointers = {}
        for number, listed in enumerate(table.actions, start=1):
            body = rest
            # An empty group runs no action.
            if listed is not table.actions[-1] or described.profile:
                with out.into(rest):
                    label = Const(action.width, number, listed.callee.name)
                    branch = out.branch(build.binary("==", action, label))
                body, rest = branch.then, branch.otherwise
            with out.into(body):
                if misses_fall_through and listed is table.actions[-1]:
                    self._default_on_miss(described, word)
                data = self._read_data(described, described.actions[number - 1], word, pointers)
                self._run_action(listed, iter(data))
        return Composite({"hit": hit, "miss": build.invert(hit), "action_run": action})

    def _keys(self, table: tree.Table) -> tuple[list[Expression], list[field_lists.Piece]]:
        """The values to look up, and those for a selector to hash."""
        hashed = {
            str(at): key.value for at, key in enumerate(table.keys) if key.match_kind == "selector"
        }
        evaluated = self._code.in_order(
            [
                field_lists.with_whole_headers(key.value) if str(at) in hashed else key.value
                for at, key in enumerate(table.keys)
            ]
        )
        matched = [values.scalar(key) for at, key in enumerate(evaluated) if str(at) not in hashed]
        selectors = Composite({at: evaluated[int(at)] for at in hashed})
        field_list = tree.Aggregate(table.span, types.VOID, hashed)
        return matched, field_lists.pieces(field_list, selectors)

    def _default_on_miss(self, table: resources.Table, word: Var) -> None:
        with self._out.when(build.binary("==", word, Const(32, 0))):
            self._out.assign(word, _default_word(table))

    def _run_action(self, listed: tree.Call, data: Iterator[Expression]) -> None:
        action = listed.callee
        assert isinstance(action, tree.Action)
        arguments: Arguments = {each.name: _assemble(each.type, data) for each in action.data}
        self._code.calls.inline(action, self._code.calls.arguments(listed) | arguments)

    def _read_data(
        self, table: resources.Table, action: resources.Action, word: Var, pointers: _Pointers
    ) -> list[Expression]:
        """Actions with the same parameters share a pointer, so what they copy can be read late."""
        if action.inline:
            top = table.action_bits + action.bits
            return [build.bits(word, top - p.offset - p.width, p.width) for p in action.parameters]
        name, fields = f"{action.name}_data", action.parameters
        if fields not in pointers:
            pointers[fields] = self._out.names.variable(name, POINTER_WIDTH, Kind.POINTER, fields)
        pointer = pointers[fields]
        self._out.assign(pointer, record_of(table, word))
        return [Read(each.width, pointer, each.offset) for each in action.parameters]

    def _describe(self, table: tree.Table) -> resources.Table:
        name = self._code.calls.qualify(table.name, table.annotations)
        if any(each.name == name for each in self.all):
            raise ProgramError(table.span, f"two tables have the name {name}")
        role, profile = roles.role_of(table.annotations), self._profiles.of(table)
        for key in table.keys:
            if key.match_kind == "selector" and not (profile and profile.algorithm):
                self._code.warn(key.value.span, f"{name} has no action_selector to hash its keys")
        table = _without_selectors(table)
        described = resources.Table(
            span=table.span,
            name=name,
            identifier=self._out.names.fresh(role or name.partition(".")[2] or name),
            role=role,
            size=self._size(table, profile),
            keys=_lay_out_keys(table),
            actions=(),
            const_default=table.const_default,
            const_entries=table.const_entries,
            meter=self._direct.meter_of(table),
            has_timeouts=table.support_timeout,
            profile=profile,
        )
        if table.counter:
            described.counter = self._code.calls.attached(table, "counters", table.counter).name
        described.actions = _lay_out_actions(table, self._action_names(table), described)
        assert table.default
        described.default = self._choice(table.default, table, described)
        described.entries = (self._rows if described.has_priorities else self._entries)(
            table, described
        )
        if role and (profile or described.meter or described.has_timeouts):
            message = "a table that follows Linux has no action profile, meter or timeouts"
            raise ProgramError(table.span, message)
        if role:
            roles.check_table(table, described, self.all)
        return described

    def _action_names(self, table: tree.Table) -> list[str]:
        """An action goes by its own name, and by its control's too only if it must."""
        block, actions = self._code.calls.owner.block, [listed.callee for listed in table.actions]
        names = [action.public_name for action in actions]
        return [
            self._code.calls.qualify(action.name, action.annotations)
            if names.count(name) > 1 and block and action in block.locals
            else name
            for action, name in zip(actions, names, strict=True)
        ]

    def _size(self, table: tree.Table, profile: resources.Profile | None) -> int:
        """As in BMv2, a size of 0 is the same as none."""
        size = self._code.constant(table.size, "a table's size") if table.size else 0
        if not table.size or not size:
            return max(DEFAULT_SIZE, len(table.entries), profile.size if profile else 0)
        if not (lowest := max(len(table.entries), 1)) <= size <= MAX_SIZE:
            raise ProgramError(table.size.span, f"the size must be from {lowest} to {MAX_SIZE}")
        return size

    def _choice(
        self, call: tree.Call, table: tree.Table, described: resources.Table
    ) -> resources.Choice:
        assert isinstance(call.callee, tree.Action)
        index = [listed.callee for listed in table.actions].index(call.callee)
        layout = described.actions[index]
        parameters = iter(layout.parameters)
        data = 0
        for argument in (call.arguments[each.name] for each in call.callee.data):
            for _, leaf in values.fields(self._code.value(argument)):
                if not isinstance(leaf, Const):
                    raise ProgramError(argument.span, "action data must be known when compiling")
                field = next(parameters)
                data |= leaf.value << (layout.bits - field.offset - field.width)
        return resources.Choice(index, data)

    def _entries(self, table: tree.Table, described: resources.Table) -> list[resources.Entry]:
        entries: dict[tuple[int, int], resources.Entry] = {}
        for entry in table.entries:
            key, length = 0, described.key_width
            for keyset, field in zip(entry.keysets, described.keys, strict=True):
                value, ignored_bits = self._prefix(entry, keyset, field)
                key |= value << (described.key_width - field.offset - field.width)
                length -= ignored_bits
            if (key, length) in entries:
                raise ProgramError(entry.span, "an earlier entry has the same key")
            choice = self._choice(entry.action, table, described)
            entries[key, length] = resources.Entry(key, length, choice, is_const=entry.is_const)
        return list(entries.values())

    def _rows(self, table: tree.Table, described: resources.Table) -> list[resources.Entry]:
        rows: list[resources.Entry] = []
        for entry in table.entries:
            key, mask, matches_something = 0, 0, True
            for keyset, field in zip(entry.keysets, described.keys, strict=True):
                if field.match_kind == "range":
                    first, second = self._bounds(entry, keyset, field)
                    matches_something &= first <= second
                else:
                    first, second = self._masked(entry, keyset, field)
                below = described.key_width - field.offset - field.width
                key |= first % (1 << field.width) << below
                mask |= second % (1 << field.width) << below
            choice = self._choice(entry.action, table, described)
            if matches_something:
                rows.append(resources.Entry(key, 0, choice, mask, entry.priority, entry.is_const))
        return rows

    def _bounds(
        self, entry: tree.Entry, keyset: tree.Keyset, key: resources.Key
    ) -> tuple[int, int]:
        """The lowest and the highest value. They are negative where a signed key's are."""
        match keyset:
            case None:
                return 0, (1 << key.width) - 1
            case tree.Range(low=low, high=high):
                what = "an entry's key"
                return self._code.constant(low, what), self._code.constant(high, what)
        value, _ = self._prefix(entry, keyset, key)
        return value, value

    def _masked(self, entry: tree.Entry, keyset: tree.Keyset, key: resources.Key) -> Masked:
        def number(value: tree.Expression) -> int:
            return self._code.constant(value, "an entry's key") % (1 << key.width)

        match keyset, key.match_kind:
            case None, "ternary" | "optional":
                return Masked(0, 0)
            case tree.Mask(value=value, mask=mask), "ternary":
                return Masked(number(value) & number(mask), number(mask))
        start, ignored = self._prefix(entry, keyset, key)
        return masks.of_prefix(start, key.width - ignored, key.width)

    def _prefix(
        self, entry: tree.Entry, keyset: tree.Keyset, key: resources.Key
    ) -> tuple[int, int]:
        """A key's value in an entry, and how many of its low bits do not count."""
        everything = (1 << key.width) - 1
        match keyset, key.match_kind:
            case tree.Expression(), _:
                return self._code.constant(keyset, "an entry's key") & everything, 0
            case None, "lpm":
                return 0, key.width
            case tree.Mask(value=value, mask=mask), "lpm":
                ignored = ~self._code.constant(mask, "a mask") & everything
                if ignored & (ignored + 1):
                    raise ProgramError(mask.span, "an lpm mask is ones and then zeros")
                number = self._code.constant(value, "an entry's key")
                return number & everything & ~ignored, ignored.bit_length()
        wanted = "a value or a prefix" if key.match_kind == "lpm" else "one value"
        raise ProgramError(entry.span, f"the {key.match_kind} key {key.name} takes {wanted}")


def _without_selectors(table: tree.Table) -> tree.Table:
    """The table as its entries see it. A selector key matches nothing: it only chooses a member."""
    is_matched = [key.match_kind != "selector" for key in table.keys]
    if all(is_matched):
        return table
    if table.entries and not any(is_matched):
        raise ProgramError(table.entries[0].span, "a table with only selectors cannot have entries")
    entries = [
        replace(entry, keysets=list(compress(entry.keysets, is_matched))) for entry in table.entries
    ]
    return replace(table, keys=list(compress(table.keys, is_matched)), entries=entries)


def _default_word(table: resources.Table) -> Expression:
    choice = table.default
    action = table.actions[choice.action]
    if table.const_default and action.inline:
        return Const(32, choice.data << table.action_bits | choice.action + 1, action.name)
    return DefaultWord(32, table)


def _lay_out_keys(table: tree.Table) -> tuple[resources.Key, ...]:
    offsets: dict[int, tuple[int, int]] = {}
    end = 0
    for at, key in sorted(enumerate(table.keys), key=lambda pair: pair[1].match_kind == "lpm"):
        if key.match_kind not in ("exact", "lpm", "ternary", "range", "optional"):
            raise unsupported(key.value.span, f"{key.match_kind} matches")
        if key.match_kind == "lpm" and len(offsets) < len(table.keys) - 1:
            raise ProgramError(key.value.span, "a table can have only one lpm key")
        offsets[at] = (end, types.scalar_width(key.value.type) or 0)
        end = sum(offsets[at])
    if end > MAX_KEY_WIDTH:
        raise ProgramError(table.span, f"a table's key may have at most {MAX_KEY_WIDTH} bits")
    return tuple(
        resources.Key(
            key.name,
            *offsets[at],
            key.match_kind,
            _mask(key),
            signed=types.is_signed(key.value.type),
        )
        for at, key in enumerate(table.keys)
    )


def _mask(key: tree.Key) -> str | None:
    match key.value:
        case (
            tree.Binary(operator="&", right=tree.Literal(value=mask))
            | tree.Binary(operator="&", left=tree.Literal(value=mask))
        ):
            return hex(mask % (1 << (types.scalar_width(key.value.type) or 0)))
    return None


def _lay_out_actions(
    table: tree.Table, names: list[str], described: resources.Table
) -> tuple[resources.Action, ...]:
    indirect = pseudo_actions(described.profile)
    count, skipped = len(table.actions) + len(indirect), described.state_bytes
    actions = (
        *(
            _lay_out_action(name, listed, table, count, skipped)
            for name, listed in zip(names, table.actions, strict=True)
        ),
        *(resources.lay_out_action(name, {"id": 32}, count, skipped) for name in indirect),
    )
    if len({action.name for action in actions}) < count:
        raise ProgramError(table.span, "two of the table's actions have one name")
    return actions


def _lay_out_action(
    name: str, listed: tree.Call, table: tree.Table, action_count: int, skipped_bytes: int
) -> resources.Action:
    def leaves(name: str, type_: types.Type) -> Iterator[tuple[str, types.Type]]:
        if isinstance(type_, types.Header):
            raise unsupported(listed.span, "a header as action data")
        if types.scalar_width(type_):
            yield name, type_
        for part, its_type in (types.components(type_) or {}).items():
            yield from leaves(f"{name}.{part}", its_type)

    action = listed.callee
    assert isinstance(action, tree.Action)
    flat = dict(pair for each in action.data for pair in leaves(each.public_name, each.type))
    widths = {leaf: types.scalar_width(type_) or 0 for leaf, type_ in flat.items()}
    layout = resources.lay_out_action(name, widths, action_count, skipped_bytes)
    if layout.bits > MAX_DATA_WIDTH:
        raise ProgramError(listed.span, f"an action's data may have at most {MAX_DATA_WIDTH} bits")
    parameters = (replace(its, signed=types.is_signed(flat[its.name])) for its in layout.parameters)
    return replace(layout, parameters=tuple(parameters), scope=table.scope_of(action))


def _assemble(type_: types.Type, leaves: Iterator[Expression]) -> Value:
    parts = types.components(type_)
    if parts is None:
        return next(leaves) if types.scalar_width(type_) else values.NOTHING
    return Composite({name: _assemble(part, leaves) for name, part in parts.items()})
