"""Run by p4runtime-shell's own Python: ADDRESS P4INFO DEVICE_CONFIG. The switch's port 1 leads to `far1`."""

import socket
import sys

import p4runtime_sh.shell as sh
from p4.v1 import p4runtime_pb2
from p4runtime_sh.p4runtime import P4RuntimeWriteException


def only(entities):
    (entity,) = entities
    return entity


def round_trip(entity, change=None):
    """Insert it, perhaps modify it, and each time read the same back."""
    entity.insert()
    assert only(entity.read()).msg() == entity.msg(), entity
    if change:
        change()
        entity.modify()
        assert only(entity.read()).msg() == entity.msg(), entity


def set_rates(meter):
    meter.cir, meter.cburst, meter.pir, meter.pburst = 10, 20, 30, 40


def tables():
    acl = sh.TableEntry("acl")(action="tag", priority=3, metadata=b"mine")
    acl.match["addr"], acl.match["index"], acl.match["src"] = (
        "10.0.0.0&&&0xff000000",
        "1..9",
        "00:00:00:00:00:01",
    )
    acl.action["value"] = "1"
    round_trip(acl, lambda: acl.action.__setitem__("value", "2"))
    try:
        acl.insert()
    except P4RuntimeWriteException as error:
        assert "ALREADY_EXISTS" in str(error)
    else:
        raise AssertionError("inserted twice")
    acl.delete()
    assert not list(sh.TableEntry("acl").read())

    default = sh.TableEntry("acl")(action="tag", is_default=True)
    default.action["value"] = "4"
    default.modify()
    assert only(sh.TableEntry("acl")(is_default=True).read()).msg() == default.msg()


def direct_resources():
    route = sh.TableEntry("routes")(action="metered")
    route.match["addr"], route.action["value"] = "10.0.0.0/8", "1"
    round_trip(route)
    counter, meter = sh.DirectCounterEntry("hits"), sh.DirectMeterEntry("limit")
    counter.table_entry.match["addr"] = meter.table_entry.match["addr"] = "10.0.0.0/8"
    counter.packet_count, counter.byte_count = 5, 500
    set_rates(meter)
    for entity in (counter, meter):
        entity.modify()
        assert only(entity.read()).msg() == entity.msg()
    return route


def profiles():
    member = sh.ActionProfileMember("uplinks")(member_id=1, action="tag")
    member.action["value"] = "1"
    round_trip(member, lambda: member.action.__setitem__("value", "2"))
    group = sh.ActionProfileGroup("uplinks")(group_id=1)
    round_trip(group, lambda: group.add(1, weight=2))
    host = sh.TableEntry("hosts")(group_id=1)
    host.match["addr"] = "1"
    round_trip(host, lambda: host(member_id=1))
    for entity in (host, group, member):
        entity.delete()

    host = sh.TableEntry("hosts")
    host.match["addr"] = "1"
    host.oneshot.add(member.action, weight=3)
    round_trip(host)


def arrays():
    counter, meter = sh.CounterEntry("seen")(index=1), sh.MeterEntry("policers")(index=1)
    counter.packet_count, counter.byte_count = 5, 500
    set_rates(meter)
    for entity in (counter, meter):
        entity.modify()
        assert only(entity.read()).msg() == entity.msg()
    assert len(list(sh.CounterEntry("seen").read())) == 8


def without_classes():
    """The shell has none for registers and value sets, which go through its client."""
    p4info = sh.client.get_p4info()
    ids = {
        info.preamble.alias: info.preamble.id for info in (*p4info.registers, *p4info.value_sets)
    }
    member = {"match": [{"field_id": 1, "exact": {"value": b"ab"}}]}
    for entity in (
        p4runtime_pb2.Entity(
            register_entry={
                "register_id": ids["wide"],
                "index": {"index": 1},
                "data": {"bitstring": b"abc"},
            }
        ),
        p4runtime_pb2.Entity(value_set_entry={"value_set_id": ids["types"], "members": [member]}),
    ):
        sh.client.write_update(p4runtime_pb2.Update(type="MODIFY", entity=entity))
        assert only(only(sh.client.read_one(entity)).entities) == entity


def replication():
    group = sh.MulticastGroupEntry(1).add(1, 1)
    round_trip(group, lambda: group.add(0, 2))
    session = sh.CloneSessionEntry(1).add(255, 1)
    round_trip(session, lambda: setattr(session, "packet_length_bytes", 100))
    for entity in (group, session):
        entity.delete()
        assert not list(entity.read())


def stream(route):
    digest = sh.DigestEntry("learn_t")
    digest.max_list_size = 1
    round_trip(digest, lambda: setattr(digest, "ack_timeout_ns", 10**9))
    packets, digests, timeouts = sh.PacketIn(), sh.DigestList(), sh.IdleTimeoutNotification()
    sh.PacketOut(b"there and back", port="255").send()
    assert packets.packet_in_queue.get(timeout=60).packet.payload == b"there and back"
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.sendto(bytes(11) + b"\x2a\x88\xb5\x0c" + bytes(45), ("far1", 0))
    assert (
        digests.digest_list_queue.get(timeout=60).digest.data[0].struct.members[0].bitstring
        == b"\x2a"
    )
    route.idle_timeout_ns = 10**6
    route.modify()
    idle = timeouts.notification_queue.get(timeout=60).idle_timeout_notification
    assert only(idle.table_entry).match == route.msg().match


address, p4info_file, device_config = sys.argv[1:]
sh.setup(7, address, (0, 1), "shell", sh.FwdPipeConfig(p4info_file, device_config))
try:
    assert sh.APIVersion() == "1.4.1"
    for part in (tables, profiles, arrays, without_classes, replication):
        part()
    stream(direct_resources())
finally:
    sh.teardown()
print("done")
