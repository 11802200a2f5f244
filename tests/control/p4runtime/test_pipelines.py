"""Setting and getting the pipeline, and atomic batches, by sections 12.2, 14 and 15 of the specification."""

import threading

import pytest
from support.p4runtime import call, entry, exact, fails, mark_of, probe
from support.programs import v1model

from hairpin_control import program_json
from hairpin_control.p4runtime.legacy import P4DeviceConfig
from hairpin_control.p4runtime.service import MAX_MESSAGE_BYTES
from hairpin_p4.driver import lower_program
from hairpin_p4.protobufs import runtime

ADD_ONE = entry("first", exact(0), call("add", r"\1"))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """It has the table `first` of everything.p4, and nothing else."""
    file = tmp_path_factory.mktemp("small") / "small.p4"
    file.write_text(
        v1model(
            "std.egress_spec = 1; if (hdr.h.op == 5) first.apply();",
            fields="bit<112> ethernet; bit<8> op; bit<32> addr; bit<16> index; bit<8> mark;",
            locals="""
                action add(bit<8> value) { hdr.h.mark = value + 100; }
                @name(".In.first") table first { key = { hdr.h.addr: exact @name("hdr.probe.addr"); } actions = { add; } }
            """,
        )
    )
    lowered = lower_program(file)
    return runtime.ForwardingPipelineConfig(
        p4info=lowered.p4info, p4_device_config=lowered.source.text.encode(), cookie={"cookie": 9}
    )


def changed(config, **members):
    copy = runtime.ForwardingPipelineConfig()
    copy.CopyFrom(config)
    for name, value in members.items():
        copy.ClearField(name)
        copy.MergeFrom(runtime.ForwardingPipelineConfig(**{name: value}))
    return copy


def test_a_commit_replaces_the_program_and_clears_the_state(switch, primary, small):
    primary.must(f"INSERT {ADD_ONE}")
    primary.set_config(small, "VERIFY")
    assert switch.marks(probe(5)) == [1]
    wrapped = P4DeviceConfig(
        reassign=True, device_data=program_json.wrap(small.p4_device_config.decode()).encode()
    )
    sent = changed(small, p4_device_config=wrapped.SerializeToString())
    primary.set_config(sent)
    assert (switch.marks(probe(5)), switch.status()["program"]) == ([0], "small")
    primary.must(f"INSERT {ADD_ONE}")
    assert switch.marks(probe(5)) == [101]
    assert primary.config() == sent
    assert primary.config("COOKIE_ONLY") == changed(sent, p4info=None, p4_device_config=None)
    assert primary.config("P4INFO_AND_COOKIE") == changed(sent, p4_device_config=None)
    assert primary.config("DEVICE_CONFIG_AND_COOKIE") == changed(sent, p4info=None)


def test_a_saved_program_takes_writes_before_it_takes_packets(switch, primary, small):
    with fails("NOT_FOUND"):
        primary.set_config(None, "COMMIT")
    primary.must(f"INSERT {ADD_ONE}")
    primary.set_config(small, "VERIFY_AND_SAVE")
    other = entry("first", exact(0), call("add", r"\2"))
    assert primary.write(f"INSERT {other}", f"INSERT {other}") == ["OK", "ALREADY_EXISTS"]
    primary.has("table_entry {}", other)
    assert switch.marks(probe(5)) == [1]
    with fails("INVALID_ARGUMENT"):
        primary.set_config(small, "COMMIT")
    primary.set_config(None, "COMMIT")
    primary.has("table_entry {}", other)
    assert switch.marks(probe(5)) == [102]


def test_reconciling_keeps_all_or_is_refused(switch, primary, small, everything):
    group = "packet_replication_engine_entry { multicast_group_entry { multicast_group_id: 1 replicas { egress_port: 1 instance: 8 } } }"
    with fails("INVALID_ARGUMENT", "the state cannot be kept"):
        primary.set_config(small, "RECONCILE_AND_COMMIT")
    primary.set_config(small)
    written = entry("first", exact(0), call("add", r"\1"), 'metadata: "mine"')
    primary.must(f"INSERT {written}", f"INSERT {group}")
    primary.has("packet_replication_engine_entry {}", group)
    primary.set_config(everything, "RECONCILE_AND_COMMIT")
    primary.has(entry("first"), written)
    primary.has("packet_replication_engine_entry {}", group)
    assert (switch.marks(probe(5)), switch.marks(probe(10, index=1))) == ([1], [8])


def test_a_p4info_may_have_its_own_ids_and_leave_things_out(switch, primary, everything):
    own = changed(everything, p4_device_config=None)
    (table,) = (table for table in everything.p4info.tables if table.preamble.alias == "first")
    del own.p4info.tables[:]
    own.p4info.tables.append(table)
    own.p4info.tables[0].preamble.id = 0x02000001
    primary.set_config(own)
    primary.must(f"INSERT {ADD_ONE}")
    assert [entity.table_entry.table_id for entity in primary.read("table_entry {}")] == [
        0x02000001
    ]
    assert switch.marks(probe(5)) == [1]


def test_reconciling_keeps_the_state_whatever_the_ids(primary, everything):
    one_shot = "action { action_profile_action_set {} }"
    written = entry("hosts", exact(1), one_shot), "digest_entry { digest_id: $learn_t config {} }"
    primary.must(*(f"INSERT {text}" for text in written))
    renumbered = changed(everything)
    for info in (*renumbered.p4info.digests, *renumbered.p4info.action_profiles):
        info.preamble.id += 1
    for table in renumbered.p4info.tables:
        table.implementation_id += bool(table.implementation_id)
    primary.set_config(renumbered, "RECONCILE_AND_COMMIT")
    assert primary.read(entry("hosts"), "digest_entry {}") == list(map(primary.entity, written))


def test_a_config_that_cannot_be_realised_changes_nothing(
    switch, primary, small, everything, tmp_path
):
    secret = tmp_path / "secret.p4"
    secret.write_text("the secret's own words\n" * 3)
    refused = {
        b"\x7fELF" + bytes(60): "object file",
        b"\xff\xfe": "not UTF-8",
        b'{"preprocessed_p4": ["\\ud800"]}': "not UTF-8",
        b'{"header_types": []}': "BMv2",
        f'#include "{secret}"\n'.encode(): "no directives",
        f'# 2 "{secret}"\nnonsense\n'.encode(): "error",
        b" " * (5 << 20): "at most 4 MiB",
    }
    primary.must(f"INSERT {ADD_ONE}")
    for device_config, message in refused.items():
        with fails("INVALID_ARGUMENT", message) as caught:
            primary.set_config(changed(small, p4_device_config=device_config))
        assert "own words" not in caught.value.details()
    with fails("INVALID_ARGUMENT", "another program's"):
        primary.set_config(changed(small, p4info=everything.p4info))
    without_profile = changed(everything)
    del without_profile.p4info.action_profiles[:]
    with fails("INVALID_ARGUMENT", "action profile"):
        primary.set_config(without_profile)
    with fails("INVALID_ARGUMENT"):
        primary.set_config(None)
    with fails("INVALID_ARGUMENT"):
        primary.set_config(small, "UNSPECIFIED")
    with fails("RESOURCE_EXHAUSTED"):
        primary.set_config(changed(small, p4_device_config=bytes(MAX_MESSAGE_BYTES)))
    assert (primary.config(), switch.marks(probe(5))) == (everything, [1])


def test_no_packet_sees_a_part_of_an_atomic_batch(switch, primary):
    def batch(kind, value):
        """The two values always add up to 200. Many changes lie between them."""
        filler = (
            f"{kind} " + entry("second", exact(key), call("add", "a")) for key in range(1, 3000)
        )
        first, second = (
            entry(table, exact(0), call("add", f"\\x{part:02x}"))
            for table, part in (("first", value), ("second", 200 - value))
        )
        return f"{kind} {first}", *filler, f"{kind} {second}"

    primary.must(*batch("INSERT", 1))
    marks, is_over = [], threading.Event()

    def send_until_over():
        with switch.wire() as (sender, receiver):
            while not is_over.is_set():
                sender.send(probe(5))
                marks.append(mark_of(receiver.recv(100)))

    (traffic := threading.Thread(target=send_until_over)).start()
    try:
        for value in (2, 3):
            primary.must(*batch("MODIFY", value), atomicity="DATAPLANE_ATOMIC")
    finally:
        is_over.set()
        traffic.join()
    assert set(marks) == {200}

    missing = "MODIFY " + entry("first", exact(9), call("add", "a"))
    assert primary.write(f"DELETE {ADD_ONE}", missing, atomicity="DATAPLANE_ATOMIC") == [
        "ABORTED",
        "NOT_FOUND",
    ]
    primary.has(entry("first"), entry("first", exact(0), call("add", r"\3")))
    register = 'MODIFY register_entry { register_id: $wide data { bitstring: "a" } }'
    with fails("UNIMPLEMENTED"):
        primary.write(f"DELETE {ADD_ONE}", register, atomicity="DATAPLANE_ATOMIC")
