"""The state that outlives a packet: tables, counters and registers.

A table entry is one 32-bit word, so that a reader sees an update whole or not at all. Its low
bits are the action's number, from 1; a word of 0 is a miss. The bits above hold the action's
data if that fits, and otherwise the index of an immutable record that does.
"""

from dataclasses import dataclass, field
from typing import Literal

from hairpin_abi import HP_COUNTS_BYTES, HP_METER_BYTES, HP_TRIE_CHILD

from ..source import Span

# Few routers need these, and on a card their code would take the room of what all need.
HOST_ONLY_ROLES = ("gates4", "gates6", "reverse_paths4")

ENTRY_BITS = HP_TRIE_CHILD.bit_length() - 1
"""A trie keeps the word's top bit for itself."""

_TIME_BYTES = 8


@dataclass(frozen=True)
class Field:
    """`offset` counts bits from the first byte's most significant."""

    name: str
    offset: int
    width: int
    signed: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Key(Field):
    match_kind: str
    mask: str | None = None
    """In hex, the bits that count in a key such as `hdr.port & 0x0f`."""


@dataclass(frozen=True)
class Action:
    name: str
    parameters: tuple[Field, ...]
    bits: int
    inline: bool
    scope: str | None = None
    """Either "tableonly" or "defaultonly", if the table's list says so."""


@dataclass(frozen=True)
class Choice:
    """An action, by its index in the table, and its data as one number of `bits` bits."""

    action: int
    data: int


@dataclass(frozen=True)
class Entry:
    """A table that `has_priorities` goes by `mask` and `priority`, of which the highest wins.

    In the bits of a range field, `key` is the lowest value and `mask` the highest.
    """

    key: int
    prefix_length: int
    choice: Choice
    mask: int = 0
    priority: int = 0
    is_const: bool = False


@dataclass(frozen=True)
class DirectMeter:
    name: str
    unit: Literal["packets", "bytes"]


@dataclass(frozen=True)
class Profile:
    """An action_profile or, if it has the name of a hash algorithm, an action_selector."""

    name: str
    size: int
    algorithm: str | None


@dataclass(eq=False)
class Table:
    """`keys` are in the program's order, without those that only a selector hashes.

    In the looked-up key, an LPM field comes last. If the table has a direct counter, a direct meter
    or timeouts, each entry has a record of its own, which starts with their state in that order.
    """

    span: Span
    name: str
    identifier: str
    role: str | None
    size: int
    keys: tuple[Key, ...]
    actions: tuple[Action, ...]
    default: Choice = Choice(0, 0)
    entries: list[Entry] = field(default_factory=list)
    const_default: bool = False
    const_entries: bool = False
    counter: str | None = None
    meter: DirectMeter | None = None
    has_timeouts: bool = False
    profile: Profile | None = None
    replicates: bool = False
    """Whether it is Hairpin's own, for multicast groups or clone sessions."""

    @property
    def meter_offset(self) -> int:
        return HP_COUNTS_BYTES if self.counter else 0

    @property
    def last_hit_offset(self) -> int:
        return self.meter_offset + (HP_METER_BYTES if self.meter else 0)

    @property
    def state_bytes(self) -> int:
        return self.last_hit_offset + (_TIME_BYTES if self.has_timeouts else 0)

    @property
    def key_width(self) -> int:
        return sum(key.width for key in self.keys)

    @property
    def is_only_on_host(self) -> bool:
        return self.role in HOST_ONLY_ROLES

    @property
    def holds_flows(self) -> bool:
        return self.role in ("flows4", "flows6")

    @property
    def has_priorities(self) -> bool:
        return any(key.match_kind not in ("exact", "lpm") for key in self.keys)

    @property
    def action_bits(self) -> int:
        return len(self.actions).bit_length()

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False)
class Counter:
    name: str
    identifier: str
    role: str | None
    size: int
    sparse: bool
    register: "Register | None" = None
    """If set, only a card has the counter, for what it adds to this register."""
    unit: str | None = None
    """Either "packets" or "bytes", unless the program chooses what to add."""


@dataclass(eq=False)
class Register:
    """An array that all CPUs share. An element is 64-bit words, the least significant first."""

    name: str
    identifier: str
    size: int
    width: int
    meters: Literal["packets", "bytes"] | None = None
    """If set, each element is a meter of these: a struct hp_meter."""
    lock: "Lock | None" = None

    @property
    def words(self) -> int:
        return -(-self.width // 64)


@dataclass(eq=False)
class LruTable(Register):
    """A register whose elements go by a key, and are evicted when it is full."""

    key_width: int = field(kw_only=True)


@dataclass(eq=False)
class CustomCrc:
    """A CRC whose parameters the control plane can set. It gets its name when lowering ends."""

    identifier: str
    width: int
    name: str = ""


@dataclass(frozen=True)
class Lock:
    """Of the registers that @atomic blocks use together."""

    identifier: str


@dataclass(frozen=True)
class CardMap:
    """A hash map on a card."""

    identifier: str
    key_bytes: int
    value_bytes: int
    entries: int


def lay_out_action(
    name: str, widths: dict[str, int], action_count: int, skipped_bytes: int = 0
) -> Action:
    """Data in the word is packed. In a record each parameter ends on a byte, for plain loads."""
    end = 8 * skipped_bytes
    inline = end + sum(widths.values()) <= ENTRY_BITS - action_count.bit_length()
    parameters = []
    for parameter, width in widths.items():
        end += width if inline else (width + 7) // 8 * 8
        parameters.append(Field(parameter, end - width, width))
    return Action(name, tuple(parameters), end, inline)
