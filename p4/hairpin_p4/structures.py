"""Chooses each table's structure and sizes it. bpf/tables.h has the layouts and the readers."""

from dataclasses import dataclass

from .ir.expressions import WORD_WIDTH
from .ir.resources import ENTRY_BITS, Table
from .source import ProgramError

STRIDE = 8
HEADER_BYTES = 64
CELL_BYTES = 4

# All tables lie in one map's value, and the verifier refuses an offset of 2^29 or more into it.
MAX_BYTES = 1 << 29

# Up to this many cells (16 MiB) a trie has room for any prefixes whatever. Past it, the room is
# that of a routing table: the Internet's takes 7 cells for each IPv4 prefix and 62 for IPv6.
_CELLS_FOR_WORST_CASE = 1 << 22
_CELLS_FOR_SHORT_PREFIX = 8
_CELLS_FOR_LONG_PREFIX = 64
_ROWS_FOR_RANGE = 16
_MOST_ROWS = 1 << 23  # bpf_loop's limit
_LARGE = 1 << 16


@dataclass(frozen=True)
class Trie:
    """A multibit trie. With one level it is an array; with a key of no bits, a single cell."""

    first_stride: int
    second_stride: int
    cells: int

    @property
    def bytes(self) -> int:
        return self.cells * CELL_BYTES


@dataclass(frozen=True)
class Hash:
    bucket_bits: int
    nodes: int
    key_words: int

    @property
    def bytes(self) -> int:
        return (CELL_BYTES << self.bucket_bits) + self.nodes * 8 * (1 + self.key_words)


@dataclass(frozen=True)
class List:
    """Rows of a value and a mask, which are tried in order of priority."""

    rows: int
    key_words: int

    @property
    def bytes(self) -> int:
        return 8 + self.rows * 8 * (1 + 2 * self.key_words)


@dataclass(frozen=True)
class Structure:
    index: Trie | Hash | List
    records: int
    record_bytes: int

    @property
    def records_offset(self) -> int:
        return HEADER_BYTES + self.index.bytes

    @property
    def bytes(self) -> int:
        return self.records_offset + self.records * self.record_bytes


def choose(table: Table) -> Structure:
    width = table.key_width
    if table.has_priorities:
        has_ranges = any(key.match_kind == "range" for key in table.keys)
        rows = max(table.size * (_ROWS_FOR_RANGE if has_ranges else 1), len(table.entries))
        index: Trie | Hash | List = List(_with_spares(rows), -(-width // WORD_WIDTH))
    elif any(key.match_kind == "lpm" for key in table.keys):
        index = _trie(width, table.size)
    elif width <= 16 or 1 << width <= 4 * table.size:
        index = Trie(width, 0, max(1 << width, 2))
    else:
        bucket_bits = (2 * table.size - 1).bit_length()
        index = Hash(bucket_bits, _with_spares(table.size), -(-width // WORD_WIDTH))

    record_bits = max((action.bits for action in table.actions if not action.inline), default=0)
    records = _with_spares(table.size) if record_bits else 0
    if isinstance(index, List) and index.rows > _MOST_ROWS:
        raise ProgramError(table.span, "a table with priorities needs a smaller size")
    if records > 1 << (ENTRY_BITS - table.action_bits):
        raise ProgramError(table.span, "a table with so many actions needs a smaller size")
    return Structure(index, records, -(-record_bits // 64) * 8)


def check_total(tables: list[Table]) -> None:
    sizes = {table: choose(table).bytes + HEADER_BYTES for table in tables}
    if (total := sum(sizes.values())) >= MAX_BYTES:
        message = f"the tables need {total >> 20} MiB, and may have {MAX_BYTES >> 20}"
        largest = max(tables, key=sizes.__getitem__)
        raise ProgramError(largest.span, f"{message}; give this one a smaller size")


def _with_spares(size: int) -> int:
    """A power of two, so that a mask bounds an index. Spares serve the default and an update."""
    return 1 << (size + 2).bit_length()


def _trie(width: int, size: int) -> Trie:
    # Most IPv6 prefixes are /32 or /48, which 20-12-8-8 reaches in two and four steps.
    first, second = (20, 12) if width > 32 and size >= _LARGE else (16, STRIDE)
    first = min(first, width)
    second = min(second, width - first)

    worst_case = 0
    depth, stride = first, second
    while stride:
        worst_case += min(size, 1 << depth) << stride
        depth += stride
        stride = min(STRIDE, width - depth)
    typical = size * (_CELLS_FOR_SHORT_PREFIX if width <= 32 else _CELLS_FOR_LONG_PREFIX)
    below_root = min(worst_case, max(typical, _CELLS_FOR_WORST_CASE))
    return Trie(first, second, (1 << first) + below_root)
