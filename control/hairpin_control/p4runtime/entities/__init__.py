"""P4Runtime's entities, as the daemon's changes and listings. A file has each family."""

from ...batches import Ask
from ..schema import Schema
from .arrays import Counters, Meters, Registers
from .base import Entities, Externs, Planned
from .digests import Digests
from .direct import DirectCounters, DirectMeters
from .profiles import ProfileGroups, ProfileMembers, Styles
from .replication import Replication
from .tables import TableEntries
from .value_sets import ValueSets


def entities_of(schema: Schema, ask: Ask, *, is_one_batch: bool = False) -> dict[str, Entities]:
    """By the field of Entity that they are for. They remember what they ask, so serve one call."""
    styles = Styles(ask)
    entries = TableEntries(schema, ask, styles, Planned(is_one_batch))
    return {
        "table_entry": entries,
        "direct_counter_entry": DirectCounters(entries),
        "direct_meter_entry": DirectMeters(entries),
        "action_profile_member": ProfileMembers(schema, ask, styles),
        "action_profile_group": ProfileGroups(schema, ask, styles),
        "counter_entry": Counters(schema, ask),
        "meter_entry": Meters(schema, ask),
        "register_entry": Registers(schema, ask),
        "packet_replication_engine_entry": Replication(schema, ask),
        "value_set_entry": ValueSets(schema, ask, Planned(is_one_batch)),
        "digest_entry": Digests(schema, ask),
        "extern_entry": Externs(),
    }
