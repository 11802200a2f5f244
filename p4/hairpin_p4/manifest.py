"""The manifest: a compiled program's tables and counters, for all that loads it.

These are the types of its JSON. docs/compiler.md describes the format, and describe.py writes it.
"""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict


class Named(TypedDict):
    name: str


class Field(Named):
    """`offset` counts bits from the first byte's most significant."""

    offset: int
    width: int
    signed: bool


class Key(Field):
    match_kind: str
    mask: str | None


class Action(Named):
    parameters: Sequence[Field]
    bits: int
    inline: bool
    scope: str | None


class Choice(TypedDict):
    """An action, by its index in the table, and its data in hex."""

    action: int
    data: str


class Entry(Choice):
    """It has a mask and a priority if its table has priorities, and otherwise a prefix length."""

    key: str
    prefix_length: NotRequired[int]
    mask: NotRequired[str]
    priority: NotRequired[int]
    const: NotRequired[bool]


class Trie(TypedDict):
    first_stride: int
    second_stride: int
    cells: int
    overflow_nodes: int
    block_bits: int


class Chains(TypedDict):
    head_bits: int
    nodes: int


class Hash(TypedDict):
    bucket_bits: int
    nodes: int


class Classifier(TypedDict):
    tuples: int
    buckets: int
    rows: int
    ranges: Sequence[Sequence[int]]


class Index(TypedDict, total=False):
    """A table has one of these."""

    trie: Trie
    hash: Hash
    list: Classifier
    chains: Chains


class Records(TypedDict):
    offset: int
    count: int
    bytes: int


class KernelField(TypedDict):
    """Where a field of Hairpin's key or data is in p4c's: `bytes` bytes, from the byte `at`."""

    offset: int
    width: int
    at: int
    bytes: int


class KernelAction(TypedDict):
    number: int
    parameters: list[KernelField]


class KernelMaps(TypedDict):
    """How p4c-ebpf lays a table out."""

    map: str
    default_map: str
    is_lpm: bool
    key_bytes: int
    value_bytes: int
    keys: list[KernelField]
    actions: list[KernelAction]


class Resource(Named):
    """`symbol` is its name in the C."""

    symbol: str
    size: int


class DirectMeter(Named):
    """`offset` is that of its state in an entry's record, in bytes."""

    unit: Literal["packets", "bytes"]
    offset: int


class Table(Resource, Index):
    role: str | None
    bytes: int
    key_width: int
    keys: list[Key]
    actions: list[Action]
    records: Records
    default: Choice
    const_default: bool
    entries: list[Entry]
    const_entries: bool
    counter: str | None
    meter: NotRequired[DirectMeter]
    last_hit_offset: NotRequired[int]
    profile: NotRequired[str]
    kernel: NotRequired[KernelMaps]


class Profile(Named):
    """Its `actions` are those that all of its tables list. It `selects` if it has groups."""

    size: int
    selects: bool
    total_weight: int
    actions: list[Action]
    places: int
    cells: int


class Counter(Resource):
    role: str | None
    sparse: bool
    unit: NotRequired[str | None]


class Register(Resource):
    """If a card adds to it, `card_counter` is its number among the card's counters."""

    width: int
    meters: Literal["packets", "bytes"] | None
    lock: str | None
    card_counter: int | None


class LruTable(Resource):
    key_width: int
    width: int


class Crc(Named):
    """In the C, `symbol` is the map of its parameters, and `variable` has its tables."""

    symbol: str
    variable: str
    width: int


class TypedField(Field):
    type: Literal["number", "bool", "enum", "varbit"]
    members: Sequence[str]


class Digest(Named):
    fields: Sequence[TypedField]


class ControllerHeader(Named):
    fields: Sequence[Field]


class Log(TypedDict):
    """Each field goes between two of the texts."""

    texts: Sequence[str]
    fields: Sequence[TypedField]


class CardSection(TypedDict):
    """The entries with one tag, in a map whose keys and values have these sizes."""

    identifier: str
    key_bytes: int
    value_bytes: int
    tag: int
    entries: int


class CardPiece(TypedDict):
    """Bits of a key: the constant `number`, or the source's from that bit on."""

    source: Literal["constant", "data", "port"]
    number: int
    width: int


class CardFollower(TypedDict):
    """`keys` is by the carrier's action, first for hits and then for misses."""

    table: int
    offset: int
    keys: list[list[CardPiece] | None]


class CardTable(TypedDict):
    how: Literal["resident", "cached", "fused"]
    structure: str
    index: CardSection | None
    default: CardSection | None
    records: CardSection | None
    block_lengths: Sequence[int]
    data_bytes: int
    result_bytes: int
    finishes_misses: bool
    followers: list[CardFollower]
    covers_offset: int


class CardMaps(TypedDict):
    """`tables` and `counters` are in the manifest's order. None stands for one that it lacks."""

    profile: str
    tables: list[CardTable | None]
    counters: list[CardSection | None]
    guard: int | None
    switch: CardSection | None


class Manifest(Named):
    format_version: int
    reasons: dict[str, int]
    tables: list[Table]
    profiles: NotRequired[list[Profile]]
    counters: list[Counter]
    registers: list[Register]
    lru_tables: NotRequired[list[LruTable]]
    crcs: list[Crc]
    digests: list[Digest]
    logs: list[Log]
    controller_headers: NotRequired[list[ControllerHeader]]
    numbers_ports: bool
    multicasts: bool
    commits: bool
    form: str
    may_edit_packets: bool
    card: CardMaps | None


def pack(value: int, bit_count: int) -> bytes:
    """Keys and action data are big-endian, and start at the first byte's top bit."""
    return (value << -bit_count % 8).to_bytes((bit_count + 7) // 8)
