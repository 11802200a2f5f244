"""The ways in which a card can hold one table. bpf/card_layout.h describes the entries."""

from dataclasses import dataclass, replace
from typing import Literal

from hairpin_abi import (
    HP_CARD_COUNT_BYTES,
    HP_CARD_COVERS_BYTES,
    HP_CARD_SMALL_CHANGE,
    HP_CARD_STRIDE,
)

from ..ir.resources import Table
from .fusion import Recipes
from .profiles import Card, Profile

WORD_BYTES = 4
# While the daemon makes a small change, old and new entries lie side by side.
SPARE_ENTRIES = HP_CARD_SMALL_CHANGE
# The lengths past which the Internet's routes are rare, and then single addresses.
BLOCK_LENGTHS = {32: (24, 32), 128: (48, 64, 128)}

_MOST_RECORDS = 16384
# To keep each of them alive in Linux takes control messages.
_MOST_FLOW_ENTRIES = 8192
_LEAST_PREFIX_ENTRIES = 32768
_MOST_TRIE_BITS = 160
# Every entry that the daemon gives a table with such a role hands the packet on.
_SCREENING_ROLES = ("sources4", "sources6", "locals4")

Structure = Literal["exact", "trie", "screen", "cache", "fused"]


@dataclass(frozen=True)
class Held:
    """`followers` are the tables that are fused into this one, and `carriers` those that it is in.

    A table that has carriers keeps `entries` of its own only if a packet can reach it without them.
    """

    table: Table
    structure: Structure
    entries: int = 0
    key_bytes: int = 0
    inline_bytes: int = 0
    record_bytes: int = 0
    block_lengths: tuple[int, ...] = ()
    followers: tuple[tuple[Table, Recipes], ...] = ()
    carriers: tuple[Table, ...] = ()

    @property
    def how(self) -> Literal["resident", "cached", "fused"]:
        """A resident table has all its entries on the card, and a cached one the popular."""
        if self.structure == "fused":
            return "fused"
        return "cached" if self.structure == "cache" else "resident"

    @property
    def summary(self) -> str:
        """For `check`."""
        names = [carrier.name for carrier in self.carriers]
        fused = f"fused into {f'{len(names)} tables' if names[2:] else ' and '.join(names)}"
        if self.how == "cached":
            return "its popular blocks" if self.block_lengths[1:] else "its popular keys"
        if self.how == "fused":
            return fused
        return f"whole, and {fused}" if self.carriers else "whole"

    @property
    def data_bytes(self) -> int:
        """The most action data that the card has."""
        return max(self.inline_bytes, self.record_bytes)

    @property
    def head_bytes(self) -> int:
        """What a value has before the result."""
        return {"cache": HP_CARD_COUNT_BYTES, "trie": WORD_BYTES}.get(self.structure, 0)

    @property
    def record_entries(self) -> int:
        return min(self.entries, _MOST_RECORDS) + SPARE_ENTRIES if self.record_bytes else 0

    @property
    def finishes_misses(self) -> bool:
        return not leaves_default_to_host(self.table)

    @property
    def has_default_entry(self) -> bool:
        """Whether a packet that misses must look the default action up."""
        outcomes = (outcome for _, recipes in self.followers for outcome in recipes)
        is_needed = not has_fixed_default(self.table) or any(each.is_miss for each in outcomes)
        return self.structure in ("exact", "trie") and self.finishes_misses and is_needed


def leaves_default_to_host(table: Table) -> bool:
    """Whether every default action that the table can have hands the packet on."""
    if table.role and table.const_default:
        return table.actions[table.default.action].name == "leave_to_stack"
    return table.role not in (None, *_SCREENING_ROLES, "icmp_errors4")


def has_fixed_default(table: Table) -> bool:
    """Whether the code has the default action and its data as a constant."""
    return table.const_default and table.actions[table.default.action].inline


def is_stateless(table: Table) -> bool:
    """Whether a lookup only reads one entry, so that a card can hold its result."""
    return not (table.state_bytes or table.profile or table.replicates)


def whole_data_bytes(table: Table) -> int:
    return max(_data_sizes(table), default=0)


def forms(table: Table, card: Card) -> list[Held]:
    """The better first."""
    if not is_stateless(table) or table.is_only_on_host:
        return []
    profile, key_bytes = card.profile, -(-table.key_width // 32) * WORD_BYTES
    tagged, found = key_bytes + WORD_BYTES, []
    if table.holds_flows:
        card = replace(card, cache_size=min(card.cache_size, _MOST_FLOW_ENTRIES))
    elif not table.keys:
        found.append(Held(table, "exact", 0, tagged))
    elif all(key.match_kind == "exact" for key in table.keys):
        entries = min(table.size, 1 << table.key_width) + SPARE_ENTRIES
        has_room_for_tag = profile.holds(tagged, WORD_BYTES)
        found.append(Held(table, "exact", entries, tagged if has_room_for_tag else key_bytes))
    elif _can_screen(table, profile):
        entries = max(table.size, _LEAST_PREFIX_ENTRIES) + SPARE_ENTRIES
        found.append(Held(table, "screen", entries, tagged))
    elif not table.has_priorities and table.key_width <= _MOST_TRIE_BITS:
        found.append(Held(table, "trie", _trie_entries(table), 2 * WORD_BYTES))
    if table.keys:
        entries = min(card.cache_size, 1 << table.key_width)
        found.append(Held(table, "cache", entries, tagged, block_lengths=_block_lengths(table)))
    return [_with_data(held, profile) for held in found if _has_room(held, 0, profile)]


def _has_room(held: Held, data_bytes: int, profile: Profile) -> bool:
    return profile.holds(held.key_bytes, held.head_bytes + WORD_BYTES + data_bytes)


def _data_sizes(table: Table) -> list[int]:
    return [-(-action.bits // 32) * WORD_BYTES for action in table.actions if not action.inline]


def _with_data(held: Held, profile: Profile) -> Held:
    """An action's data is in the entry if it fits there, and else in a record if it fits there."""
    sizes = _data_sizes(held.table)
    inline = max((size for size in sizes if _has_room(held, size, profile)), default=0)
    longer = (size for size in sizes if size > inline and profile.holds(2 * WORD_BYTES, size))
    return replace(held, inline_bytes=inline, record_bytes=max(longer, default=0))


def _can_screen(table: Table, profile: Profile) -> bool:
    has_room = profile.holds(WORD_BYTES, len(_SCREENING_ROLES) * HP_CARD_COVERS_BYTES)
    return table.role in _SCREENING_ROLES and has_fixed_default(table) and has_room


def _trie_entries(table: Table) -> int:
    """Room for host routes or, in a small table, for prefixes that are expanded to many cells."""
    levels = -(-table.key_width // HP_CARD_STRIDE)
    worst_case = (2 << HP_CARD_STRIDE) + table.size * (levels + (1 << HP_CARD_STRIDE - 1))
    return min(worst_case, max(table.size * levels, _LEAST_PREFIX_ENTRIES)) + SPARE_ENTRIES


def _block_lengths(table: Table) -> tuple[int, ...]:
    for key in table.keys:
        if key.match_kind == "lpm" and not table.has_priorities:
            return tuple(key.offset + each for each in BLOCK_LENGTHS.get(key.width, (key.width,)))
    return (table.key_width,)
