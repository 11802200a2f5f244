"""Reports as people read them."""

from collections import defaultdict

from rich.table import Table

from hairpin_control.reasons import MEANINGS
from hairpin_daemon.client import Report

from .common import console, table

_TIERS = {
    "card": "the P4 program, on the card",
    "xdp": "the P4 program",
    "fib": "the FIB helper",
    "stack": "Linux's stack",
}
_NOT_ON_CARD = {
    "cannot": "finishes only what the program drops, or sends back out of the same port",
    "off": "is off at present",
    "not_cached": "would finish it, once traffic has brought its block into the cache",
}


def print_status(status: Report) -> None:
    state = "in step with Linux" if status["in_step"] else "catching up; Linux forwards meanwhile"
    if status["pid"]:
        print(f"{status['program']}: {state} (hairpind {status['pid']})")
    else:
        print(f"{status['program']}: at work without its daemon; run hairpin up again")
    for sentence in status["not_kept"]:
        print(f"not kept: {sentence}")
    for port in status["ports"]:
        vlans = f", VLANs: {len(port['vlans'])}" if port["vlans"] else ""
        mode = f"{'offloaded, then ' * bool(port['card'])}{port['host_mode']} XDP"
        number = f"{port['number']}@" * status["numbers_ports"]
        shaped = ", sends through its qdisc" if port["shaped"] else ""
        print(f"port {number}{port['name']}: {mode}, driver {port['driver']}{vlans}{shaped}")
        if port["card"]:
            _print_card(port["card"])
        for line in changes(port["changes"]):
            print(f"  changed {line}")
        for note in port["notes"]:
            print(f"  note: {note}")
    if status["cpu_port"] is not None:
        print(f"port {status['cpu_port']}: the CPU port")
    for gate in status["gates"]:
        print(_gate(gate))
    for each in status["bypass"]:
        side = "from" if each["source"] else "to"
        print(f"bypass: {side} {each['address']}/{each['length']} goes through the stack")
    if status["tables"]:
        full = "full: the rest goes to a slower tier"
        rows = (
            (each["name"], each["role"] or "", f"{each['entries']:,}", full if each["full"] else "")
            for each in status["tables"]
        )
        print()
        console.print(table(["table", "role", ">entries", ""], rows))


def changes(features: list[Report]) -> list[str]:
    """A line for each interface, with its features as `ethtool -K` takes them."""
    settings = defaultdict(list)
    for change in features:
        peer = f" (the peer of {change['peer_of']})" if change["peer_of"] else ""
        owner = change["interface"] + peer
        settings[owner].append(f"{change['feature']} {'on' if change['on'] else 'off'}")
    return [f"{owner}: {', '.join(words)}" for owner, words in settings.items()]


def _print_card(card: Report) -> None:
    state = "on" if card["on"] else "off while it is brought up to date"
    if card["overflowing"]:
        state = f"off, as {card['overflowing']} does not fit"
    counts = f"{card['instructions']:,} instructions, {card['messages']:,} control messages"
    print(f"  {'virtual card' if card['virtual'] else 'card'}: {state}; {counts}")
    for cache in card["caches"]:
        print("  cache of {table}: {blocks:,} of {size:,} blocks".format(**cache))


def stats_table(stats: Report, earlier: Report | None = None, seconds: float = 1) -> Table:
    def key(row: Report) -> tuple[str, str, str]:
        return row["port"], row["tier"], row["reason"]

    before = {key(row): row["packets"] for row in earlier["counters"]} if earlier else {}
    rows = []
    for row in stats["counters"]:
        rate = max(row["packets"] - before.get(key(row), 0), 0) / seconds
        last = f"{rate:,.0f}" if earlier else MEANINGS.get(row["reason"], "")
        rows.append((*key(row), f"{row['packets']:,}", last))
    return table(
        ["port", "tier", "reason", ">packets", ">a second" if earlier else "meaning"], rows
    )


def print_lost_events(stats: Report) -> None:
    for row in stats["lost_events"]:
        if row["no_listener"] or row["ring_full"] or row["slow_listener"]:
            print(
                f"{row['event']} events lost: {row['no_listener']:,} had no listener, "
                f"{row['ring_full']:,} came too fast, "
                f"and {row['slow_listener']:,} found a listener too slow"
            )


def print_explanation(answer: Report) -> None:
    print(f"{answer['source']} to {answer['destination']}, in by {answer['interface']}")
    print(f"tier:   {answer['tier']} ({_TIERS[answer['tier']]})")
    print(f"reason: {answer['reason']} ({answer['meaning']})")
    if answer["card"] in _NOT_ON_CARD:
        print(f"card:   {_NOT_ON_CARD[answer['card']]}")
    for gate in answer["gates"]:
        print(f"        {_gate(gate)}")
    for note in answer["notes"]:
        print(f"        {note}")
    if output := answer["output"]:
        vlan = f", VLAN {output['vlan']}" if output["vlan"] else ""
        print(f"out:    {output['port']}{vlan}, to {output['mac']}")
    route = ", ".join(f"{name} {value}" for name, value in answer["linux"].items())
    print("Linux: ", answer["linux"].get("error", route))


def _gate(gate: Report) -> str:
    families = " and ".join(family.replace("ip", "IP") for family in gate["families"])
    ways = " or ".join(gate["directions"])
    traffic = (
        f"{families} {ways} by {gate['interface']}" if gate["interface"] else f"all {families}"
    )
    traffic = "; ".join(gate["traffic"]) or traffic
    effect = "is waived for" if gate["waived"] else f"sends to {_TIERS[gate['tier']]}"
    return f"gate {gate['name']} {effect} {traffic}: {gate['cause']}"
