"""Fills subset_router.p4 from a route list, as that program does not follow Linux."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hairpin_daemon import entries
from hairpin_daemon.client import Report
from hairpin_daemon.entries import Change
from hairpin_daemon.state import write_all
from hairpin_offload.prefixes import Prefix
from hairpin_p4.manifest import Manifest


class Hop(NamedTuple):
    """The parameters of the program's `forward`."""

    dst_mac: str
    src_mac: str
    port: int
    vlan: int


def fill_subset_router(
    ask: Callable[..., Report], manifest: Manifest, prefixes: list[Prefix], hops: Sequence[Hop]
) -> None:
    """Prefixes take the hops in turn. IPv6 ones of over 64 bits are left out."""
    write_all(ask, [("", list(_changes(manifest, prefixes, hops)))])


def _changes(manifest: Manifest, prefixes: list[Prefix], hops: Sequence[Hop]) -> Iterator[Change]:
    def to(version: int, hop: Hop) -> Change:
        data = {name: entries.number(str(value)) for name, value in hop._asdict().items()}
        key = "dst" if version == 4 else "network"
        return entries.addition(manifest, f"routes{version}", {key: 0}, "forward", data)[0]

    # Made once, as looking names up for each of a million routes would take a minute.
    patterns = {version: [to(version, hop) for hop in hops] for version in (4, 6)}
    for at, prefix in enumerate(prefixes):
        pattern = patterns[prefix.version][at % len(hops)]
        key = f"{prefix.address:08x}" if prefix.version == 4 else f"{prefix.address >> 64:016x}"
        if prefix.length <= 64:
            yield pattern | {
                "entry": pattern["entry"] | {"key": key, "prefix_length": prefix.length}
            }
