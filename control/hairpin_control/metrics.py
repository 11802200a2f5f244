"""A running instance's figures in Prometheus's text format."""

from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics
from prometheus_client.exposition import generate_latest

from hairpin_daemon.client import Report


def prometheus_text(status: Report, stats: Report) -> str:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"hairpin_{name}", meaning, labels, registry=registry)

    def counter(name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"hairpin_{name}", meaning, labels, registry=registry)

    packets = counter("packets", "Packets, by the tier that took them", "port", "tier", "reason")
    for row in stats["counters"]:
        packets.labels(row["port"], row["tier"], row["reason"]).inc(row["packets"])

    lost = counter("lost_events", "Events that the program could not send", "event", "cause")
    for row in stats["lost_events"]:
        for cause in ("no_listener", "ring_full", "slow_listener"):
            lost.labels(row["event"], cause).inc(row[cause])

    gauge("in_step", "1 if the tables have caught up with Linux").set(status["in_step"])
    counter("overflows", "Times that netlink events were lost").inc(status["overflows"])
    counter("dumps", "Times that a family's routes were read afresh").inc(status["dumps"])
    entries = gauge("table_entries", "Entries in a table", "table")
    full = gauge("table_full", "1 if a table has had to leave entries out", "table")
    for table in status["tables"]:
        entries.labels(table["name"]).set(table["entries"])
        full.labels(table["name"]).set(table["full"])
    closed = gauge("gate_closed", "Causes for which a gate is closed", "gate", "interface")
    for gate in status["gates"]:
        closed.labels(gate["name"], gate["interface"] or "").inc(not gate["waived"])
    if flows := stats["flows"]:
        gauge("flows", "Flows on the fast path").set(flows["held"])
        ended = counter("flows_ended", "Flows that were given back to Linux", "cause")
        for cause, count in flows["ended"].items():
            ended.labels(cause).inc(count)
        refused = counter("flows_refused", "Times that a flow was left to Linux", "cause")
        for cause, count in flows["refused"].items():
            refused.labels(cause).inc(count)
    messages = counter("card_messages", "Control messages sent to a port's card", "port")
    blocks = gauge("card_blocks", "Blocks of a table in a card's cache", "port", "table")
    for port in (each for each in status["ports"] if each["card"]):
        messages.labels(port["name"]).inc(port["card"]["messages"])
        for cache in port["card"]["caches"]:
            blocks.labels(port["name"], cache["table"]).set(cache["blocks"])
    return generate_latest(registry).decode()
