"""The stand-ins for p4c and the switches, and the environment that has them."""

import json
import shutil
import subprocess

import pytest
from google.protobuf import json_format, text_format
from scapy.utils import RawPcapReader
from support.bmv2 import PORTS, PROGRAM, far_ends, lay_cables, probe, stand_in, start_switch
from support.commands import ROOT, eventually, hairpin

from hairpin_control import program_json
from hairpin_p4.protobufs import config

SMALL = ROOT / "examples/ptf/forwarder.p4"

# As a controller of the tutorials does it.
SET_PROGRAM = """
import grpc, queue
from google.protobuf import text_format
from google.protobuf.internal import api_implementation
from p4.config.v1 import p4info_pb2
from p4.tmp import p4config_pb2
from p4.v1 import p4runtime_pb2, p4runtime_pb2_grpc
import p4runtime_sh.p4runtime, mininet.net, psutil, ptf, scapy

assert api_implementation.Type() == "upb"
stub = p4runtime_pb2_grpc.P4RuntimeStub(grpc.insecure_channel("localhost:9559"))
identity = {"device_id": 7, "election_id": {"low": 1}}
requests = queue.Queue()
requests.put(p4runtime_pb2.StreamMessageRequest(arbitration=identity))
next(stream := stub.StreamChannel(iter(requests.get, None)))
p4info = text_format.Parse(open("console.txtpb").read(), p4info_pb2.P4Info())
wrapped = p4config_pb2.P4DeviceConfig(reassign=True, device_data=open("console.json", "rb").read())
config = {"p4info": p4info, "p4_device_config": wrapped.SerializeToString()}
stub.SetForwardingPipelineConfig(
    p4runtime_pb2.SetForwardingPipelineConfigRequest(**identity, action="VERIFY_AND_COMMIT", config=config)
)
requests.put(None)
"""


def run(name, *arguments, **options):
    command = [stand_in(name), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def test_p4c_writes_the_json_and_each_form_of_p4info(tmp_path):
    files = "--p4runtime-files", "build/a.txtpb,b.json"
    old = "--p4runtime-file", "c.p4info", "--p4runtime-format", "binary"
    target = "--target", "bmv2", "--arch", "v1model", "--std", "p4-16", "--Wdisable=unused"
    result = run("p4c", *target, *files, *old, "--emit-externs", "-o", "build", SMALL, cwd=tmp_path)
    assert result.stderr == "p4c: without effect in Hairpin: --Wdisable=unused, --emit-externs\n"
    p4info = text_format.Parse((tmp_path / "build/a.txtpb").read_text(), config.P4Info())
    assert [table.preamble.name for table in p4info.tables] == ["Route.routes"]
    assert json_format.Parse((tmp_path / "b.json").read_text(), config.P4Info()) == p4info
    assert config.P4Info.FromString((tmp_path / "c.p4info").read_bytes()) == p4info
    # The tutorials refuse a file that is not JSON.
    assert json.loads(written := (tmp_path / "build/forwarder.json").read_text())
    assert program_json.unwrap(written) == (tmp_path / "build/forwarder.p4i").read_text()


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("p4c-bm2-ss --p4v 14 faulty.p4", 2, "invalid choice: '14'"),
        ("p4c-bm2-ss --toJSON faulty.p4", 2, "does not know --toJSON"),
        ("p4c-bm2-ss -o out.json faulty.p4", 1, "faulty.p4:1:9: error"),
        ("p4c-bm2-ss -o out.json router", 1, "router: no such file"),
        (f"p4c-bm2-ss -o out.json {ROOT}/p4/programs/filter.p4", 1, "not a v1model program"),
        (f"p4c-bm2-ss -o out.json --p4runtime-files a.xml {SMALL}", 1, "ends in .txtpb"),
        ("p4c --target ebpf faulty.p4", 2, "invalid choice: 'ebpf'"),
        ("simple_switch", 2, "give the JSON file"),
        ("simple_switch -i eth0 real.json", 2, "expected N@IFACE"),
        ("simple_switch --thrift-port 70000 real.json", 2, "not from 1 to 65535"),
        ("simple_switch real.json -- --cpu-port 5", 2, "does not know --cpu-port"),
        ("simple_switch real.json -- --drop-port 5", 2, "always 511"),
        ("simple_switch --use-files 3 real.json", 2, "only from interfaces"),
        ("simple_switch --pcap nowhere real.json", 2, "nowhere is not a folder"),
        ("simple_switch real.json", 1, "real.json: this JSON holds no P4"),
        ("simple_switch missing.json", 1, "No such file"),
        (
            "simple_switch_grpc --no-p4 -- --grpc-server-addr 192.0.2.1:9559",
            1,
            "listen on loopback",
        ),
        ("simple_switch_grpc --no-p4 -i 0@missing", 1, "missing"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(command, status, message, box):
    (box.folder / "faulty.p4").write_text("control {\n")
    (box.folder / "real.json").write_text('{"header_types": []}')
    output = box.run(stand_in(command), status=status)
    assert message in output and "Traceback" not in output
    assert {file.name for file in box.folder.iterdir()} == {"faulty.p4", "real.json"}
    assert box.run("ls /run/hairpin 2>/dev/null; :") == ""


def test_the_stand_ins_are_found_only_under_the_command_and_also_behind_sudo(box):
    box.run("command -v simple_switch", status=1)
    script = "sudo -E A=b sh -c 'echo $A $(simple_switch --version)'; exit 7"
    assert box.run("hairpin bmv2 sh", script, status=7) == "b simple_switch (Hairpin 0.1.0)\n"
    result = hairpin("bmv2", "no-such-program", "--flag")
    assert result.stderr == "hairpin: cannot run no-such-program: No such file or directory\n"


def test_a_switch_gets_its_program_by_p4runtime_and_goes_down_when_it_is_killed(box):
    lay_cables(box)
    box.run(f"{stand_in('p4c-bm2-ss')} -o console.json --p4runtime-files console.txtpb {PROGRAM}")
    flags = f"{PORTS} --no-p4 --device-id 7 --pcap . --log-file log --nanolog ipc:///tmp/log"
    slow = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python"
    start_switch(box, f"{slow} hairpin bmv2 sudo simple_switch_grpc {flags} -- --cpu-port 255")
    assert "listens on 127.0.0.1:9559 and not on 0.0.0.0:9559" in box.text("switch.log")
    assert "without effect in Hairpin: --nanolog\n" in box.text("switch.log")
    listeners = {line.split()[3] for line in box.run("ss -Hltn").splitlines()}
    assert {address.replace("[::ffff:127.0.0.1]", "127.0.0.1") for address in listeners} == {
        "127.0.0.1:9090",
        "127.0.0.1:9559",
    }
    server = json.loads(box.run("hairpin status --json --name bmv2-9090"))["p4runtime"]["pid"]
    assert "_upb" in box.run(f"cat /proc/{server}/maps")

    box.run("hairpin bmv2 python3 -", SET_PROGRAM)
    box.run(stand_in("simple_switch_CLI"), "table_set_default routes forward 2 0xaa\n")
    with far_ends(box) as exchange:
        sent = probe(port=77, dst="0000000000aa")
        assert exchange(probe(port=77)) == [(2, sent)]

    def captured(name):
        with RawPcapReader(str(box.folder / name)) as reader:
            return [frame for frame, _ in reader]

    eventually(lambda: captured("port1_in.pcap") == [probe(port=77)])
    eventually(lambda: captured("port2_out.pcap") == [sent])
    eventually(lambda: "port 77\n" in box.text("log.txt"))

    assert "exists" in box.run(
        f"{stand_in('simple_switch')} --name bmv2-9090 --thrift-port 1 console.json", status=1
    )
    box.run("pkill --signal 9 simple_switch")
    box.await_no_switch()


def test_a_switch_follows_a_killed_one_at_once_and_ends_with_its_daemon(box):
    lay_cables(box)
    shutil.copy(SMALL, box.folder)
    command = f"{stand_in('simple_switch')} {PORTS} forwarder.p4"
    first = start_switch(box, command, "first.log")
    start_switch(box, f"kill -9 {first}; {command}", "second.log")
    status = json.loads(box.run("hairpin status --json --name bmv2-9090"))
    box.run(f"kill -9 {status['pid']}")
    box.await_no_switch()
    assert "the daemon of the instance bmv2-9090 has died" in box.text("second.log")
