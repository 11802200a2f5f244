"""What `status`, `stats` and `explain` print about flows."""

from hairpin_control.flows import FLOW_STATES
from hairpin_daemon.client import Report

_TWO_WAYS = "those that an nftables flowtable has taken, or with --established all established ones"


def print_status(status: Report) -> None:
    flows = status["flows"]
    is_gated = any(
        gate["name"] in ("firewall", "nat") and not gate["waived"] for gate in status["gates"]
    )
    if flows and (flows["established"] or flows["flowtable"]):
        taken = "established flows" if flows["established"] else "the flowtables' flows"
        print(f"flows: {flows['held']:,} on the fast path, which takes {taken}")
        if flows["refused"]["no_events"]:
            print(
                "  note: flows that began while nobody listened to conntrack stay with Linux; "
                "net.netfilter.nf_conntrack_events=1 prevents that"
            )
    elif flows:
        print(f"flows: none may bypass the rules; the fast path can take {_TWO_WAYS}")
    elif is_gated:
        print(f"note: --program gateway lets flows pass the firewall and NAT gates: {_TWO_WAYS}")


def print_stats(stats: Report) -> None:
    if not (flows := stats["flows"]):
        return
    ended = ", ".join(f"{count:,} {cause}" for cause, count in flows["ended"].items())
    print(f"flows: {flows['held']:,} held, of {flows['taken']:,} taken; {ended}")
    for cause, count in flows["refused"].items():
        if count:
            print(f"  left to Linux {count:,} times: {cause} ({FLOW_STATES[cause]})")


def print_explanation(answer: Report) -> None:
    if not (flow := answer["flow"]):
        return
    print(f"flow:   {flow['state']} ({flow['meaning']})")
    if flow["leaves_as"]:
        line = "leaves from {source} port {source_port} to {destination} port {destination_port}"
        print(f"        {line.format(**flow['leaves_as'])}")
