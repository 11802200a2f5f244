"""Asking the virtual card, and the daemon about it."""

import re
from collections import Counter

from hairpin_daemon.client import Mode

from .commands import eventually


def offload(twins, build, **options):
    """Starts on in0 alone, and returns that port's status."""
    options = {"mode": Mode.OFFLOAD, **options}
    return twins.up(["in0"], build=build, **options)["ports"][0]


def card_counts(twins):
    shown = twins.ours.router.run("ethtool", "-S", "in0")
    counts = Counter({name: int(count) for name, count in re.findall(r"(\w+): (\d+)", shown)})
    assert not counts["faults"] and not counts["lost_redirects"]
    return counts


def card_status(twins):
    return twins.status()["ports"][0]["card"]


def warm(twins, *packets):
    """Sends them until the card finishes them all."""

    def is_cached():
        before = card_counts(twins)
        twins.ours.exchange_all(map(bytes, packets), "in0")
        return (card_counts(twins) - before)["sent"] == len(packets)

    eventually(is_cached)
