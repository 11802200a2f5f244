"""Packets, digests and timeouts, by sections 9.8 and 16 of the specification."""

import random

from support.commands import eventually
from support.p4runtime import call, entry, probe

from hairpin_control.p4runtime.digest_lists import Config, DigestLists
from hairpin_control.p4runtime.errors import Code
from hairpin_daemon import client
from hairpin_p4.protobufs import runtime

TO_CPU, DIGEST = 13, 12


def packet_out(payload, port=b"\1", pad=b"\0"):
    return {
        "payload": payload,
        "metadata": [{"metadata_id": 2, "value": pad}, {"metadata_id": 1, "value": port}],
    }


def metadata(packet):
    return {field.metadata_id: field.value for field in packet.metadata}


def lost(switch, cause):
    with switch.near.entered():
        return sum(
            row[cause]
            for row in client.request("stats")["lost_events"]
            if row["event"] == "packet_in"
        )


def test_packets_go_both_ways_with_their_headers(switch, primary):
    frame = probe(TO_CPU, size=1500)
    primary.must(
        "INSERT packet_replication_engine_entry { clone_session_entry { session_id: 1 replicas { egress_port: 255 } } }"
    )
    switch.exchange(frame, count=0)
    received = primary.receive("packet")
    assert (received.payload, metadata(received)) == (frame, {1: b"\0", 2: b"\0", 3: b"\1"})
    switch.exchange(probe(11, index=1))
    assert metadata(primary.receive("packet"))[3] == b"\2"

    with switch.wire() as (_, receiver):
        primary.send(packet=packet_out(frame, port=b"\0\0\1"))
        assert receiver.recv(2000) == frame
    primary.send(packet=packet_out(b"short", port=b"\xff"))
    received = primary.receive("packet")
    assert (received.payload, metadata(received)[1]) == (b"short", b"\xff")


def test_a_wrong_stream_message_gets_an_error_and_the_stream_goes_on(switch, primary, connect):
    frame, backup = probe(0, 1), connect()
    backup.arbitrate(None)
    wrong = (
        packet_out(frame, port=b"\2\0"),
        packet_out(frame, pad=b""),
        {"metadata": [{"metadata_id": 3, "value": b"a"}]},
    )
    with switch.wire() as (_, receiver):
        for sender, packet, code in [
            *((primary, packet, "INVALID_ARGUMENT") for packet in wrong),
            (backup, packet_out(frame), "PERMISSION_DENIED"),
        ]:
            sender.send(packet=packet)
            error = sender.receive("error")
            assert (Code(error.canonical_code).name, error.packet_out.packet_out) == (
                code,
                runtime.PacketOut(**packet),
            )
        primary.send(digest_ack={"digest_id": 1})
        assert primary.receive("error").digest_list_ack.digest_list_ack.digest_id == 1
        primary.send(other={})
        assert primary.receive("error").canonical_code == Code.UNIMPLEMENTED
        primary.send(
            packet={"payload": probe(0, 2), "metadata": [{"metadata_id": 1, "value": b"\1"}]}
        )
        assert receiver.recv(2000) == probe(0, 2)


def test_only_primaries_get_packets(switch, primary, connect, next_election_id):
    successor = connect()
    successor.arbitrate(None)
    switch.exchange(probe(TO_CPU, 1), count=0)
    assert primary.receive("packet").payload == probe(TO_CPU, 1)
    successor.arbitrate(next_election_id())
    assert primary.receive("arbitration").status.code == Code.ALREADY_EXISTS
    switch.exchange(probe(TO_CPU, 2), count=0)
    assert successor.receive("packet").payload == probe(TO_CPU, 2)
    successor.close()
    assert primary.receive("arbitration").status.code == Code.NOT_FOUND

    def is_counted():
        switch.exchange(probe(TO_CPU, 3), count=0)
        return lost(switch, "no_listener")

    eventually(is_counted)


def test_a_controller_that_reads_nothing_loses_only_its_own_packets(switch, primary, connect):
    stuck = connect()
    stuck.open(listens=False)
    stuck.claim(1, "stuck")
    sent = 0
    while not lost(switch, "slow_listener"):
        assert sent < 100_000
        frames = [probe(TO_CPU, sent + at, size=1500) for at in range(100)]
        switch.exchange(*frames, count=0)
        assert [primary.receive("packet").payload for _ in frames] == frames
        sent += len(frames)
    primary.must("INSERT " + entry("routes", call("metered", "a")))
    assert switch.marks(probe(1)) == [ord("a")]
    stuck.listen()
    while not (message := stuck.receive()).HasField("error"):
        continue
    assert (message.error.canonical_code, "packet_in" in message.error.message) == (
        Code.RESOURCE_EXHAUSTED,
        True,
    )


def digest_entry(config=""):
    return f"digest_entry {{ digest_id: $learn_t {config} }}"


def sources(digest_list):
    return [data.struct.members[0].bitstring[0] for data in digest_list.data]


def test_digests_come_in_lists_and_once_until_acknowledged(switch, primary):
    def learn(*senders):
        switch.exchange(*(probe(DIGEST, index=1, src=sender) for sender in senders))

    hour = 3600 * 10**9
    in_pairs = digest_entry(
        f"config {{ max_timeout_ns: {hour} max_list_size: 2 ack_timeout_ns: {hour} }}"
    )
    updates = (
        f"MODIFY {in_pairs}",
        f"INSERT {digest_entry()}",
        f"INSERT {in_pairs}",
        f"INSERT {in_pairs}",
    )
    assert primary.write(*updates) == ["NOT_FOUND", "INVALID_ARGUMENT", "OK", "ALREADY_EXISTS"]
    primary.has("digest_entry {}", in_pairs)
    learn(1, 1, 2, 2, 1, 3, 4)
    first, second = primary.receive("digest"), primary.receive("digest")
    assert (sources(first), sources(second), first.digest_id) == (
        [1, 2],
        [3, 4],
        primary.ids["learn_t"],
    )
    members = [{"bitstring": b"\1"}, {"bitstring": b"\0"}, {"bool": True}, {"bitstring": b"\xfe"}]
    assert first.data[0] == runtime.P4Data(struct={"members": members})

    primary.send(digest_ack={"digest_id": first.digest_id, "list_id": first.list_id})
    primary.send(other={})
    primary.receive("error")  # so the acknowledgement has arrived
    learn(3, 4, 2, 5)
    assert sources(primary.receive("digest")) == [2, 5]

    primary.must("MODIFY " + digest_entry("config { max_timeout_ns: 20000000 max_list_size: 9 }"))
    learn(6)
    assert sources(primary.receive("digest")) == [6]
    primary.must(f"DELETE {digest_entry()}")
    primary.has("digest_entry {}")


def test_digest_lists_agree_with_a_plain_record_of_what_was_sent():
    chance = random.Random(3)
    for _ in range(200):
        config = Config(chance.randrange(5), chance.randrange(4), chance.randrange(8))
        lists, buffer, sent, now = DigestLists(config), [], [], 0
        for _ in range(60):
            now += chance.randrange(3)
            if chance.random() < 0.2 and sent:
                lists.acknowledge(sent.pop(chance.randrange(len(sent)))[0])
            if chance.random() < 0.8:
                lists.add(data := chance.randrange(5), now)
                held = [
                    value
                    for _, then, values in sent
                    if now - then < config.ack_timeout
                    for value in values
                ]
                if data not in held + [value for value, _ in buffer]:
                    buffer.append((data, now))
            is_ready = buffer and (
                now - buffer[0][1] >= config.max_timeout or len(buffer) == config.max_list_size
            )
            taken = list(lists.take(now))
            assert [values for _, values in taken] == (
                [[value for value, _ in buffer]] if is_ready else []
            )
            for list_id, values in taken:
                sent.append((list_id, now, values))
                buffer = []


def test_an_idle_entry_is_reported_with_its_cookies(primary):
    ten = r'match { field_id: 1 lpm { value: "\x0a\0\0\0" prefix_len: 8 } }'
    kept = 'idle_timeout_ns: 1500001 metadata: "mine" controller_metadata: 4'
    primary.must(
        "INSERT " + entry("routes", call("NoAction")),
        "INSERT " + entry("routes", ten, call("NoAction"), kept),
    )
    notification = primary.receive("idle_timeout_notification")
    assert list(notification.table_entry) == [
        primary.entity(entry("routes", ten, kept)).table_entry
    ]
    (idle,) = primary.read(entry("routes", ten, "time_since_last_hit {}"))
    assert idle.table_entry.time_since_last_hit.elapsed_ns >= 1_500_001
