"""Decides how much of each table the card holds, and which lookups are fused."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from hairpin_abi import HP_CARD_COUNT_BYTES, HP_CARD_COVERS_BYTES, HP_CARD_MOST_FUSED

from ..ir import build
from ..ir import statements as s
from ..ir.expressions import Const, Expression
from ..ir.resources import CardMap, Counter, Table
from ..source import Span
from .card_maps import Need, Purpose, Section, share_maps
from .fusion import Dependences, Fusion
from .holding import SPARE_ENTRIES, WORD_BYTES, Held, forms, is_stateless, whole_data_bytes
from .profiles import Card

# Few of a large array's counters are ever used.
_MOST_COUNTERS = 16384
# To turn the card off takes a control message for each that is in use.
_MOST_GUARD_ENTRIES = 32768 + SPARE_ENTRIES
# The earlier tables that are tried as the carrier of a result that depends on none of them.
_CARRIERS_TRIED = 3

_WHY_SWITCH = (
    "every packet looks up a switch, so that one write can turn the card off when Linux changes: "
    "no small table that hands its misses on comes before every verdict"
)


@dataclass(frozen=True)
class Placement:
    """The card knows nothing of the tables and counters that are not here.

    A program that follows Linux has a `guard` or else a switch, which is emptied to turn the card
    off. `shared_lookups` are those on a key that all packets share, each with why it is needed.
    """

    card: Card
    tables: dict[Table, Held] = field(default_factory=dict)
    counters: dict[Counter, int] = field(default_factory=dict)
    guard: Table | None = None
    shared_lookups: tuple[tuple[Span, str], ...] = ()

    @property
    def has_switch(self) -> bool:
        return not self.guard and any(table.role for table in self.tables)

    @property
    def screens(self) -> list[Table]:
        return [table for table, held in self.tables.items() if held.structure == "screen"]

    @cached_property
    def sections(self) -> dict[Purpose, Section]:
        return share_maps(dict(self._needs()))

    @property
    def maps(self) -> list[CardMap]:
        return list(dict.fromkeys(section.map for section in self.sections.values()))

    @property
    def entries(self) -> int:
        return sum(map_.entries for map_ in self.maps)

    @property
    def fits(self) -> bool:
        profile, ports = self.card.profile, self.card.ports
        return (
            len(self.maps) * ports <= profile.maps
            and self.entries * ports <= profile.entries
            and all(profile.holds(map_.key_bytes, map_.value_bytes) for map_ in self.maps)
        )

    def result_bytes(self, table: Table) -> int:
        """Of its word, its data and its followers' results."""
        held = self.tables[table]
        followers = (self.result_bytes(follower) for follower, _ in held.followers)
        return WORD_BYTES + held.inline_bytes + sum(followers)

    def follower_offsets(self, table: Table) -> Iterator[tuple[Table, int]]:
        """Where each follower's result starts in the table's."""
        offset = WORD_BYTES + self.tables[table].inline_bytes
        for follower, _ in self.tables[table].followers:
            yield follower, offset
            offset += self.result_bytes(follower)

    def covers_offset(self, screen: Table) -> int:
        """Where its covers start in a value of the guard or the switch."""
        start = self.result_bytes(self.guard) if self.guard else 0
        return start + self.screens.index(screen) * HP_CARD_COVERS_BYTES

    def fused_into(self, table: Table) -> Iterator[Table]:
        """Its followers, and theirs."""
        for follower, _ in self.tables[table].followers:
            yield follower
            yield from self.fused_into(follower)

    def refusal(self, table: Table) -> tuple[str, str]:
        """Why the card does not hold a table, and what the user can do."""
        if table.is_only_on_host:
            return (
                f"only the host holds {table.name}",
                "nothing, unless Linux has firewall rules or rp_filter for this traffic",
            )
        if table.counter:
            return (
                f"the card cannot share {table.counter}",
                "count by an index that the action takes",
            )
        if table.meter:
            return (
                f"the card cannot share {table.meter.name}",
                "meter only on paths that may be slow",
            )
        if table.has_timeouts:
            return (
                f"the card has no clock for the timeouts of {table.name}",
                "remove support_timeout",
            )
        if table.profile:
            return (
                f"the card cannot hold {table.profile.name}",
                "give each entry an action of its own",
            )
        if not forms(table, self.card):
            return (
                f"the key of {table.name} is too wide for the card",
                "split the key over two tables",
            )
        return (
            f"the card has no room for {table.name}",
            "use fewer tables, or a smaller --cache-size",
        )

    def _needs(self) -> Iterator[tuple[Purpose, Need]]:
        covers = len(self.screens) * HP_CARD_COVERS_BYTES
        if self.has_switch:
            yield ("switch", None), Need(WORD_BYTES, covers or WORD_BYTES, 1)
        for table, held in self.tables.items():
            result = self.result_bytes(table)
            if held.entries:
                value = held.head_bytes + result + covers * (table is self.guard)
                has_tag = held.structure == "trie" or 8 * held.key_bytes >= table.key_width + 32
                need = Need(held.key_bytes, value, held.entries, held.how == "cached", has_tag)
                yield ("index", table), need
            if held.has_default_entry:
                yield ("default", table), Need(WORD_BYTES, result, 1)
            if held.record_bytes:
                yield (
                    ("records", table),
                    Need(2 * WORD_BYTES, held.record_bytes, held.record_entries),
                )
        for counter, entries in self.counters.items():
            yield ("index", counter), Need(2 * WORD_BYTES, HP_CARD_COUNT_BYTES, entries, True)


def place(pipeline: s.Pipeline, card: Card) -> Placement:
    """All start in their smaller form, and the cheapest are made resident while there is room."""
    placement = Placement(card)
    choices = {table: its for table in pipeline.tables if (its := forms(table, card))}
    for its in choices.values():
        placement = _if_it_fits(placement, _with(placement, min(its, key=_cost)))
    counted = {its.counter for its in s.walk(pipeline.all_code) if isinstance(its, s.Count)}
    for counter in filter(counted.__contains__, pipeline.counters):
        counters = placement.counters | {counter: min(counter.size, _MOST_COUNTERS)}
        placement = _if_it_fits(placement, replace(placement, counters=counters))
    for table in sorted(placement.tables, key=lambda table: _cost(choices[table][0])):
        placement = _if_it_fits(placement, _with(placement, choices[table][0]))

    dependences = Dependences(pipeline.body)
    placement = _with_guard(placement, dependences)
    for table in dependences.tables if card.fuses else ():
        placement = _with_follower(placement, table, dependences)
    shared = dict.fromkeys(_shared_lookups(pipeline, placement, dependences))
    return replace(placement, shared_lookups=tuple(shared))


def key_words(key: Expression, length: int | None = None) -> tuple[Expression, ...]:
    """A key as the card's maps have it. That of a block is cut short, and ends with its length."""
    words = build.cut(build.concat([key, Const(-key.width % 32, 0)]), 32)
    if length is None:
        return tuple(map(build.swap, words))
    for at, word in enumerate(words):
        if (cut_off := min(32 * (at + 1) - length, 32)) > 0:
            words[at] = build.binary("&", word, build.const(32, -1 << cut_off))
    return (
        *(word if word == Const(32, 0) else build.swap(word) for word in words),
        Const(32, length),
    )


def _with(placement: Placement, *changed: Held) -> Placement:
    return replace(placement, tables=placement.tables | {held.table: held for held in changed})


def _if_it_fits(placement: Placement, wider: Placement) -> Placement:
    return wider if wider.fits else placement


def _cost(held: Held) -> int:
    return held.entries + held.record_entries


def _with_guard(placement: Placement, dependences: Dependences) -> Placement:
    for table, held in placement.tables.items():
        is_small = held.structure == "exact" and 0 < held.entries <= _MOST_GUARD_ENTRIES
        if not is_small or held.finishes_misses:
            continue
        guarded = replace(placement, guard=table)
        if guarded.fits and dependences.comes_before(table, set(placement.screens)):
            return guarded
    return placement


def _with_follower(placement: Placement, table: Table, dependences: Dependences) -> Placement:
    """With the table fused into those that decide its key, if there are any and they have room."""
    own = placement.tables.get(table)
    # The daemon looks a follower up for each entry of its carriers, so that must be quick.
    if not is_stateless(table) or table.has_priorities or table is placement.guard:
        return placement
    for fusion in _fusions(placement, table, dependences):
        carriers = {at: its for at, its in fusion.carriers.items() if at in placement.tables}
        if not fusion.is_partial:
            follower = Held(table, "fused", inline_bytes=whole_data_bytes(table))
        elif (
            own
            and own.structure in ("exact", "trie")
            and own.inline_bytes == whole_data_bytes(table)
        ):
            follower = own
        else:
            continue
        changed = [replace(follower, carriers=tuple(carriers))]
        for carrier, recipes in carriers.items():
            held = placement.tables[carrier]
            changed.append(replace(held, followers=(*held.followers, (table, recipes))))
        fused = _with(placement, *changed)
        counts = (len(list(fused.fused_into(each))) for each in fused.tables)
        if carriers and fused.fits and max(counts) <= HP_CARD_MOST_FUSED:
            return fused
    return placement


def _fusions(placement: Placement, table: Table, dependences: Dependences) -> Iterator[Fusion]:
    sources = dependences.sources_of(table)
    if sources is None:
        return
    before = takewhile(lambda other: other is not table, dependences.tables)
    earlier = [other for other in before if other not in placement.screens]
    if carriers := sources.intersection(earlier):
        yield from filter(None, [dependences.fuse(table, carriers)])
        return
    # Any earlier table will do. A change rewrites all its entries, so the smallest is best.
    candidates = sorted(filter(None, map(placement.tables.get, earlier)), key=_cost)
    for carrier in candidates[:_CARRIERS_TRIED]:
        if (fusion := dependences.fuse(table, {carrier.table})) and not fusion.is_partial:
            yield fusion


def _shared_lookups(
    pipeline: s.Pipeline, placement: Placement, dependences: Dependences
) -> Iterator[tuple[Span, str]]:
    if placement.has_switch:
        yield pipeline.span, _WHY_SWITCH
    for table in dependences.tables:
        held = placement.tables.get(table)
        if held and held.how != "fused" and dependences.has_one_key(table):
            why = "no earlier lookup of every such packet has room for its result"
            yield table.span, f"all packets look {table.name} up by the same key, as {why}"
        elif held and held.has_default_entry:
            why = "its result holds others" if table.const_default else "it is not const"
            why = why if held.followers or not table.const_default else "its data is long"
            yield table.span, f"a miss in {table.name} looks the default action up, as {why}"
    for count in s.walk(pipeline.body):
        if isinstance(count, s.Count) and isinstance(count.index, Const):
            yield (
                count.span,
                f"the program counts these at one index of {count.counter.name}",
            )
