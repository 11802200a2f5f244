"""Writes the manifest of a lowered program."""

from dataclasses import asdict
from typing import cast

from hairpin_abi import HP_GROUP_ACTION, HP_MANIFEST_VERSION, HP_MEMBER_ACTION

from . import manifest, structures
from .ir.resources import Action, Choice, Entry, LruTable, Profile, Table
from .ir.statements import Pipeline
from .manifest import Manifest, pack
from .targets.card_manifest import describe_card
from .targets.placement import Placement

_INDEX_MEMBERS = {
    structures.Trie: "trie",
    structures.Hash: "hash",
    structures.Classifier: "list",
    structures.Chains: "chains",
}


def describe(pipeline: Pipeline, placement: Placement | None = None) -> Manifest:
    structures.check_total(pipeline.tables)
    card_counters = {counter.register: number for number, counter in enumerate(pipeline.counters)}
    return {
        "format_version": HP_MANIFEST_VERSION,
        "name": pipeline.name,
        "reasons": pipeline.reasons,
        "tables": [_table(table) for table in pipeline.tables],
        "profiles": [
            _profile(profile, [table for table in pipeline.tables if table.profile == profile])
            for profile in dict.fromkeys(table.profile for table in pipeline.tables)
            if profile
        ],
        "counters": [
            {
                "name": each.name,
                "symbol": each.identifier,
                "role": each.role,
                "size": each.size,
                "sparse": each.sparse,
                "unit": each.unit,
            }
            for each in pipeline.counters
            if not each.register
        ],
        "registers": [
            {
                "name": each.name,
                "symbol": each.identifier,
                "size": each.size,
                "width": each.width,
                "meters": each.meters,
                "lock": each.lock.identifier if each.lock else None,
                "card_counter": card_counters.get(each),
            }
            for each in pipeline.registers
            if not isinstance(each, LruTable)
        ],
        "lru_tables": [
            {
                "name": table.name,
                "symbol": table.identifier,
                "size": table.size,
                "key_width": table.key_width,
                "width": table.width,
            }
            for table in pipeline.registers
            if isinstance(table, LruTable)
        ],
        "crcs": [
            {
                "name": crc.name,
                "symbol": f"hp_parameters_of_{crc.identifier}",
                "variable": crc.identifier,
                "width": crc.width,
            }
            for crc in pipeline.crcs
        ],
        "digests": [cast(manifest.Digest, asdict(digest)) for digest in pipeline.digests],
        "logs": [cast(manifest.Log, asdict(log)) for log in pipeline.logs],
        "controller_headers": [
            {"name": name, "fields": [cast(manifest.Field, asdict(field)) for field in fields]}
            for name, fields in pipeline.controller_headers.items()
        ],
        "numbers_ports": pipeline.numbers_ports,
        "multicasts": any(table.identifier == "hp_multicast" for table in pipeline.tables),
        "commits": pipeline.commits,
        "form": "optimised",
        "may_edit_packets": True,
        "card": describe_card(pipeline, placement) if placement else None,
    }


def _table(table: Table) -> manifest.Table:
    def choice(chosen: Choice) -> manifest.Choice:
        data = pack(chosen.data, table.actions[chosen.action].bits)
        return {"action": chosen.action, "data": data.hex()}

    def entry(written: Entry) -> manifest.Entry:
        key, mask = (pack(bits, table.key_width).hex() for bits in (written.key, written.mask))
        chosen = choice(written.choice)
        common: manifest.Entry = {"key": key, "action": chosen["action"], "data": chosen["data"]}
        if written.is_const:
            common["const"] = True
        if table.has_priorities:
            return common | {"mask": mask, "priority": written.priority}
        return common | {"prefix_length": written.prefix_length}

    structure = structures.choose(table)
    index = {_INDEX_MEMBERS[type(structure.index)]: asdict(structure.index)}
    described: manifest.Table = {
        "name": table.name,
        "symbol": table.identifier,
        "role": table.role,
        "size": table.size,
        "bytes": structure.bytes,
        "key_width": table.key_width,
        "keys": [cast(manifest.Key, asdict(key)) for key in table.keys],
        "actions": [cast(manifest.Action, asdict(action)) for action in table.actions],
        "records": {
            "offset": structure.records_offset,
            "count": structure.records,
            "bytes": structure.record_bytes,
        },
        "default": choice(table.default),
        "const_default": table.const_default,
        "entries": list(map(entry, table.entries)),
        "const_entries": table.const_entries,
        "counter": table.counter,
    }
    if meter := table.meter:
        described["meter"] = {"name": meter.name, "unit": meter.unit, "offset": table.meter_offset}
    if table.has_timeouts:
        described["last_hit_offset"] = table.last_hit_offset
    if table.profile:
        described["profile"] = table.profile.name
    return cast(manifest.Table, {**described, **index})


def _profile(profile: Profile, tables: list[Table]) -> manifest.Profile:
    def signature(action: Action) -> tuple[object, ...]:
        return action.name, *((field.name, field.width) for field in action.parameters)

    listed = (
        {signature(action) for action in table.actions if action.scope != "defaultonly"}
        for table in tables
    )
    common = set.intersection(*listed)
    return {
        "name": profile.name,
        "size": profile.size,
        "selects": bool(profile.algorithm),
        "total_weight": structures.total_weight(profile),
        "actions": [
            cast(manifest.Action, asdict(action))
            for action in tables[0].actions
            if signature(action) in common
            and action.name not in (HP_MEMBER_ACTION, HP_GROUP_ACTION)
        ],
        "places": structures.places(profile),
        "cells": structures.choose(tables[0]).profile_cells,
    }
