"""Starting, killing and stopping the server, and who can reach it."""

import json
import os
import signal
import stat
import subprocess
import threading
from contextlib import closing

import grpc
import pytest
from support.commands import HAIRPIN, eventually, hairpin, kill_daemon
from support.p4runtime import (
    DEVICE,
    EVERYTHING,
    PORTS,
    Controller,
    cabled_switch,
    call,
    entry,
    exact,
    fails,
    mark_of,
    probe,
)
from support.programs import v1model

from hairpin_control.p4runtime.launch import Endpoint
from hairpin_daemon.connection import RUN_DIR, instance_file
from hairpin_p4.errors import HairpinError


@pytest.fixture
def own(tmp_path_factory):
    """A switch that no other test shares, and that is not yet up."""
    with cabled_switch(tmp_path_factory.mktemp("own")) as cabled:
        cabled.near.ip("link set lo up")
        yield cabled


def files_of(switch):
    with switch.near.entered():
        return sorted(RUN_DIR.glob(instance_file("default", ".*").name))


def test_killing_the_server_or_the_daemon_loses_no_entry_and_no_packet(own, everything):
    written = [
        entry("first", exact(0), call("add", r"\7"), 'metadata: "mine"'),
        "digest_entry { digest_id: $learn_t config { max_list_size: 3 } }",
    ]
    meter = "meter_entry { meter_id: $policers index { index: 1 } config { cir: 3000000001 cburst: 9 pir: 3000000002 pburst: 9 } }"
    own.up(has_program=False)
    with closing(own.controller()) as first:
        first.arbitrate(5)
        assert not first.call("GetForwardingPipelineConfig", device_id=DEVICE).HasField("config")
        for attempt in (first.write, first.read):
            with fails("FAILED_PRECONDITION"):
                attempt()
        first.set_config(everything)
        first.must(*(f"INSERT {text}" for text in written), f"MODIFY {meter}")

    marks, is_over = [], threading.Event()

    def send_until_over():
        with own.wire() as (sender, receiver):
            while not is_over.wait(0.001):
                marks.append(None)
                sender.send(probe(5))
                marks[-1] = mark_of(receiver.recv(100))

    (traffic := threading.Thread(target=send_until_over)).start()
    try:
        kill_daemon(own.status()["p4runtime"])
        assert own.status()["p4runtime"]["pid"] is None
        own.up(has_program=False)
        kill_daemon(own.status())
        eventually(lambda: own.status()["p4runtime"]["pid"] is None)
        own.up(has_program=False)
        own.up(has_program=False)
    finally:
        is_over.set()
        traffic.join()
    assert set(marks) == {7}
    with closing(own.controller()) as second:
        assert second.arbitrate(4).election_id.low == 5
        assert second.config() == everything
        second.learn_ids()
        assert second.read(entry("first"), "digest_entry {}", meter) == list(
            map(second.entity, [*written, meter])
        )


def test_a_controllers_program_survives_a_death_but_not_a_wish_for_another(
    own, everything, p4_file
):
    plain = p4_file(v1model("std.egress_spec = 1;"), "plain.p4")
    group = "packet_replication_engine_entry { multicast_group_entry { multicast_group_id: 1 replicas { egress_port: 1 instance: 8 } } }"
    own.up(plain)
    with closing(own.controller()) as controller:
        controller.arbitrate(1)
        controller.must(f"INSERT {group}")
    # The first program had no use for the group.
    own.up()
    assert own.marks(probe(10, index=1)) == [8]

    own.up(plain)
    with closing(own.controller()) as controller:
        controller.arbitrate(1)
        controller.set_config(everything)
        controller.must("INSERT " + entry("first", exact(0), call("add", r"\7")))
    kill_daemon(own.status()["p4runtime"])
    assert (own.up(plain)["program"], own.marks(probe(5))) == ("everything", [7])
    assert own.up(plain)["program"] == "plain"


def test_the_server_is_there_only_while_it_is_asked_for(own):
    def up(*more):
        done = hairpin("up", *PORTS, "--program", EVERYTHING, *more, inside=own.near)
        assert done.returncode == 0, done.stderr
        return done.stdout

    socket_file = Endpoint(own.address).path
    assert f"P4Runtime: device 7 on {own.address} (process " in up(
        "--p4runtime", own.address, "--device-id", 7
    )
    assert stat.S_IMODE(socket_file.stat().st_mode) == 0o700
    assert json.loads(hairpin("status", "--json", inside=own.near, as_user=True).stdout)[
        "p4runtime"
    ]["pid"]
    rival = hairpin("up", "lo", "--name", "rival", "--p4runtime", own.address, inside=own.near)
    assert (rival.returncode, "it is in use" in rival.stderr) == (1, True)
    assert "P4Runtime" not in up()
    assert not socket_file.exists()

    own.up()
    assert hairpin("down", inside=own.near).returncode == 0
    assert (socket_file.exists(), files_of(own)) == (False, [])


def test_under_a_service_manager_it_starts_and_ends_with_the_daemon(own):
    command = [HAIRPIN, "up", *PORTS, "--no-program", "--foreground", "--p4runtime", own.address]
    with subprocess.Popen(["ip", "netns", "exec", own.near.name, *command]) as daemon:
        try:
            eventually(lambda: any(file.suffix == ".p4runtime" for file in files_of(own)))
            with closing(own.controller()) as controller:
                assert controller.call("Capabilities").p4runtime_api_version
        finally:
            daemon.send_signal(signal.SIGTERM)
    eventually(lambda: not files_of(own) and not Endpoint(own.address).path.exists())


def test_tables_that_follow_linux_are_read_and_not_written(own):
    own.near.forward()
    own.near.ip("address add 192.0.2.1/24 dev eth0", "route add 10.0.0.0/8 via 192.0.2.2")
    own.up("router", ["eth0", "eth1"], cpu_port=None)
    with closing(own.controller()) as controller:
        controller.arbitrate(1)
        controller.learn_ids()
        (name,) = (alias for alias in controller.ids if alias.endswith("routes") and "4" in alias)
        query = entry(name, r'match { field_id: 1 lpm { value: "\x0a\0\0\0" prefix_len: 8 } }')
        (route,) = controller.read(query)
        assert route in controller.read("table_entry {}")
        assert route.table_entry.is_const and route.table_entry.action.action.action_id
        assert (
            controller.write(f"DELETE {query}", "MODIFY " + entry(name, "is_default_action: true"))
            == ["PERMISSION_DENIED"] * 2
        )


@pytest.mark.parametrize(
    "address", ["0.0.0.0:9559", "[::]:9559", "192.0.2.1:9559", "[::ffff:192.0.2.1]:9559"]
)
def test_without_tls_only_loopback_is_taken(address):
    with pytest.raises(HairpinError, match="anyone who reaches"):
        Endpoint(address)


@pytest.mark.parametrize(
    "address",
    [
        "",
        "9559",
        ":9559",
        "localhost",
        "localhost:0",
        "localhost:65536",
        "::1:9559",
        "example.org:1",
        "unix:",
        "unix-abstract:x",
        "[127.0.0.1]:1",
    ],
)
def test_what_is_no_address_is_refused(address):
    with pytest.raises(HairpinError, match="is not an address"):
        Endpoint(address)


@pytest.mark.parametrize(
    "flags",
    [
        ["--no-program"],
        ["--device-id", "1"],
        ["--p4runtime", "localhost:1", "--tls-key", "k"],
        ["--p4runtime", "localhost:1", "--no-program", "--program", "router"],
    ],
)
def test_flags_that_do_not_go_together(own, flags):
    assert hairpin("up", *PORTS, *flags, inside=own.near).returncode == 2


def test_with_tls_a_controller_needs_a_certificate(own, tmp_path):
    def certificate(name):
        """It is its own authority."""
        files = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"
        subject = "-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"
        subprocess.run(
            ["openssl", "req", "-x509", *key, *subject, "-out", files[0], "-keyout", files[1]],
            check=True,
            capture_output=True,
        )
        return files

    def up(key, authority):
        tls = "--tls-cert", server[0], "--tls-key", key, "--tls-client-ca", authority
        return hairpin(
            "up", *PORTS, "--no-program", "--p4runtime", own.address, *tls, inside=own.near
        )

    def version_for(*files):
        credentials = grpc.ssl_channel_credentials(
            server[0].read_bytes(), *(file.read_bytes() for file in reversed(files))
        )
        channel = grpc.secure_channel(
            own.address, credentials, [("grpc.ssl_target_name_override", "switch")]
        )
        with closing(Controller(channel)) as controller:
            return controller.call("Capabilities").p4runtime_api_version

    server, known, stranger = map(certificate, ("switch", "known", "stranger"))
    for key, authority, message in (
        (known[1], known[0], "the key"),
        (server[1], os.devnull, "PEM"),
        (tmp_path / "none", known[0], "No such file"),
    ):
        assert message in up(key, authority).stderr
    assert not files_of(own)
    assert up(server[1], known[0]).returncode == 0
    assert version_for(*known)
    for files in (stranger, ()):
        with fails("UNAVAILABLE"):
            version_for(*files)
    with closing(own.controller()) as plain, fails("UNAVAILABLE"):
        plain.call("Capabilities")
