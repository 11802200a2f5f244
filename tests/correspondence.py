"""Checks that P4Info and the manifest describe the same things, as a server must join them."""


def mismatches(p4info, manifest):
    """A line for each place where they do not."""
    pairs = _pairs(p4info, manifest)
    return [
        f"{what}: {told}, but {held} in the manifest" for what, told, held in pairs if told != held
    ]


def _pairs(p4info, manifest):
    tables = {table["name"]: table for table in manifest["tables"]}
    told = [*p4info.tables, *p4info.value_sets]
    yield (
        "tables",
        _names(told),
        sorted(n for n in tables if not tables[n]["symbol"].startswith("hp_")),
    )
    for table in p4info.tables:
        if held := tables.get(table.preamble.name):
            yield from _table(p4info, table, held)
    for value_set in p4info.value_sets:
        if held := tables.get(value_set.preamble.name):
            widths = [key["width"] for key in held["keys"]]
            yield held["name"], [field.bitwidth for field in value_set.match], widths
    counters = [
        (counter.preamble.name + suffix, counter.size)
        for counter in p4info.counters
        for suffix in ((".bytes", ".packets") if counter.spec.unit == counter.spec.BOTH else ("",))
    ]
    yield "counters", sorted(counters), _held_sizes(manifest["counters"])
    arrays = manifest["registers"]
    yield "meters", _sizes(p4info.meters), _held_sizes(its for its in arrays if its["meters"])
    registers = _held_sizes(its for its in arrays if not its["meters"])
    yield "registers", _sizes(p4info.registers), registers
    profiles = (profile for profile in p4info.action_profiles if profile.table_ids)
    yield "profiles", _sizes(profiles), _held_sizes(manifest["profiles"])
    yield "digests", _names(p4info.digests), sorted(its["name"] for its in manifest["digests"])


def _table(p4info, table, held):
    name = held["name"]
    yield f"{name}'s keys", _fields(table.match_fields), [key["name"] for key in held["keys"]]
    actions = {action.preamble.id: action for action in p4info.actions}
    listed = [action for action in held["actions"] if not action["name"].startswith("@")]
    yield f"{name}'s actions", len(table.action_refs), len(listed)
    for reference, layout in zip(table.action_refs, listed, strict=False):
        if action := actions.get(reference.id):
            tail = action.preamble.name.split(".")[-1 - layout["name"].count(".") :]
            parameters = [parameter["name"] for parameter in layout["parameters"]]
            yield name, (".".join(tail), _fields(action.params)), (layout["name"], parameters)
    attached = [*p4info.action_profiles, *p4info.direct_counters, *p4info.direct_meters]
    ids = (table.implementation_id, *table.direct_resource_ids)
    names = [held.get("profile"), held["counter"], held.get("meter", {}).get("name")]
    yield (
        name,
        _names(its for its in attached if its.preamble.id in ids),
        sorted(filter(None, names)),
    )


def _fields(fields):
    return [field.name for field in fields]


def _names(messages):
    return sorted(message.preamble.name for message in messages)


def _sizes(messages):
    return sorted((message.preamble.name, message.size) for message in messages)


def _held_sizes(members):
    return sorted((member["name"], member["size"]) for member in members)
