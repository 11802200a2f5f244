"""What the daemon's words about a flow mean."""

FLOW_STATES = {
    "held": "the fast path has it",
    "admissible": "the fast path will take it once Linux has forwarded more of its packets",
    # Why one is left to Linux.
    "untracked": "conntrack has no entry for it",
    "not_in_flowtable": "no flowtable has taken it, and --established was not given",
    "not_established": "it is not yet established and assured, or it is closing",
    "special": "it needs more than its addresses and ports changed, as with a helper",
    "not_forwarded": "one of its ends is this machine, or is not reached by a port",
    "bypass": "the operator listed its destination",
    "only_replies": "its translated source is not that of its way out, and this is a reply",
    "no_events": "conntrack would not report its end, as it began while nobody listened",
    "table_full": "the table of flows has no room for it",
}
