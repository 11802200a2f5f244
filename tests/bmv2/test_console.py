"""simple_switch_CLI prints what BMv2's prints, and its changes reach packets."""

import json
import re
from textwrap import dedent

import pytest
from support.bmv2 import PORTS, PROGRAM, far_ends, lay_cables, probe, stand_in, start_switch
from support.commands import NOBODY, eventually
from support.sandbox import sandbox

pytestmark = pytest.mark.xdist_group("console")

MAC = "02:00:00:00:00:02"
RESET = """
table_clear routes
table_clear rules
table_clear marking
table_reset_default routes
"""


@pytest.fixture(scope="module")
def switch(tmp_path_factory, sanitizer_logs):
    with sandbox(tmp_path_factory.mktemp("console"), sanitizer_logs) as box:
        lay_cables(box)
        box.run(f"{stand_in('p4c-bm2-ss')} --p4v 16 -o console.json {PROGRAM}")
        flags = f"{PORTS} --thrift-port 9191 --log-console console.json"
        start_switch(box, f"{stand_in('simple_switch')} {flags}")
        yield box


@pytest.fixture
def cli(switch):
    """Returns what each line printed."""

    def type_lines(text):
        output = switch.run(
            f"{stand_in('simple_switch_CLI')} --thrift-port 9191", text.lstrip("\n")
        )
        return [answer.removesuffix("\n") for answer in output.split("RuntimeCmd: ")[1:-1]]

    yield type_lines
    assert not any(type_lines(RESET))


@pytest.fixture
def exchange(switch):
    with far_ends(switch) as function:
        yield function


def lines(text):
    return dedent(text).strip("\n")


def test_an_entry_is_added_changed_and_deleted_by_its_handle(cli, exchange):
    first, second = cli(
        "table_add routes forward 10.0.0.77/8 => 2 00:00:00:00:00:aa\n"
        f"table_add In.routes In.forward 10.1.0.0/16 => 3 {MAC}\n"
    )
    assert first == lines("""
        Adding entry to lpm match table routes
        match key:           LPM-0a:00:00:00/8
        action:              forward
        runtime data:        00:02\t00:00:00:00:00:aa
        Entry has been added with handle 0""")
    assert second.endswith("with handle 1")
    assert exchange(probe()) == [(2, probe(dst="0000000000aa"))]

    assert cli(f"table_modify routes forward 0 => 3 {MAC}\ntable_num_entries routes\n") == [
        "Modifying entry 0 for lpm match table routes",
        "2",
    ]
    assert exchange(probe()) == [(3, probe())]

    deleted, again, dump = cli("table_delete routes 0\ntable_delete routes 0\ntable_dump routes\n")
    assert deleted == "Deleting entry 0 from routes"
    assert again == "Invalid table operation (INVALID_HANDLE)"
    assert dump.replace(" \n", "\n") == lines("""
        ==========
        TABLE ENTRIES
        **********
        Dumping entry 0x1
        Match key:
        * hdr.probe.address   : LPM       0a010000/16
        Action entry: forward - 0003, 020000000002
        ==========
        Dumping default entry
        Action entry: drop -
        ==========""")
    assert exchange(probe(), probe("10.1.0.1")) == [(3, probe("10.1.0.1"))]
    assert cli("table_add routes drop 11.0.0.0/8\n")[0].endswith("with handle 0")


def test_entries_of_other_controllers_get_handles_too(cli, switch):
    cli("table_add routes drop 10.0.0.0/8 =>\n")
    switch.run("hairpin table add routes address=9.0.0.0/8 drop --name bmv2-9191")
    assert "09000000/8" in cli("table_dump_entry routes 1\n")[0]
    switch.run("hairpin table delete routes address=10.0.0.0/8 --name bmv2-9191")
    assert cli("table_delete routes 0\n") == ["Invalid table operation (INVALID_HANDLE)"]


def test_priorities_timeouts_and_direct_meters(cli):
    *_, rates, entry = cli(
        "table_add rules mirror 10.0.0.1&&&0xff0000ff 80->443 => 7\n"
        "table_set_timeout rules 0 60000\n"
        "meter_set_rates policers 0 0.001:5 0.5:10\n"
        "meter_get_rates policers 0\n"
        "table_dump_entry_from_key rules 10.0.0.1&&&0xff0000ff 80->443 7\n"
    )
    assert rates == "0: info rate = 0.001, burst size = 5\n1: info rate = 0.5, burst size = 10"
    assert re.sub(r"\d+ms since", "Nms since", entry).replace(" \n", "\n") == lines("""
        Dumping entry 0x0
        Match key:
        * hdr.probe.address   : TERNARY   0a000001 &&& ff0000ff
        * hdr.probe.port      : RANGE     0050 -> 01bb
        Priority: 7
        Action entry: mirror -
        Life: Nms since hit, timeout is 60000ms""")


def test_counters_registers_meters_and_the_log(cli, exchange, switch):
    cli(
        f"table_add routes forward 10.0.0.0/8 => 2 {MAC}\ncounter_reset seen\ncounter_reset volume\n"
    )
    assert len(exchange(probe(port=1), probe(port=4242), count=2)) == 2
    direct = "this is the direct counter for table In.routes"
    steps = {
        "counter_read In.seen 1": "In.seen[1]= (120 bytes, 2 packets)",
        "counter_read volume 1": "volume[1]= (120 bytes, 0 packets)",
        "counter_read hits 0": f"{direct}\nhits[0]= (120 bytes, 2 packets)",
        "counter_reset hits": direct,
        "counter_read  hits 0": f"{direct}\nhits[0]= (0 bytes, 0 packets)",
        "counter_write seen 3 5 500": "seen[3] has been updated",
        "counter_read seen 3": "seen[3]= (500 bytes, 5 packets)",
        "counter_reset seen": "",
        "counter_read seen 1": "seen[1]= (0 bytes, 0 packets)",
        "register_write last_port 0 0x10": "",
        "register_read last_port 2": "last_port[2]= 4242",
        "register_read last_port": "last_port= 16, 0, 4242, 0",
        "register_reset last_port": "",
        "register_read In.last_port": "In.last_port= 0, 0, 0, 0",
        "meter_get_rates limits 1": "WARNING: expected 2 rates but only received 0",
        "meter_array_set_rates limits 1:2 3:4": "",
        "meter_get_rates limits 2": "0: info rate = 1, burst size = 2\n1: info rate = 3, burst size = 4",
        "pvs_add others 0x1234": "",
        "pvs_get others": "1234",
    }
    assert dict(zip(steps, cli("\n".join(steps) + "\n"), strict=True)) == steps
    logged = r"^\[[\d:.]{12}\] \[bmv2\] \[I\] \[thread \d+\] port 4242$"
    eventually(lambda: re.search(logged, switch.text("switch.log"), re.M))


def test_multicast_and_mirroring(cli, exchange):
    printed = cli(
        "mc_mgrp_create 4\nmc_node_create 9 2\nmc_node_create 8 1 3\nmc_node_update 1 3\n"
        "mc_node_associate 4 0\nmc_node_associate 4 1\nmc_dump\n"
        "mirroring_add 5 1\nmirroring_get 5\n"
        "table_set_default routes spread 4\ntable_add rules mirror 0&&&0 7->7 => 1\n"
    )
    assert printed[2] == (
        "Creating node with rid 8 , port map 1010 and lag map \nnode was created with handle 1"
    )
    assert printed[6] == lines("""
        ==========
        MC ENTRIES
        **********
        mgrp(4)
          -> (L1h=0, rid=9) -> (ports=[2], lags=[])
          -> (L1h=1, rid=8) -> (ports=[3], lags=[])
        ==========
        LAGS
        ==========""")
    assert printed[8] == "MirroringSessionConfig(port=1, mgid=None)"
    assert exchange(probe(), count=2) == [(2, probe()), (3, probe())]
    assert exchange(probe(port=7), count=3) == [(port, probe(port=7)) for port in (1, 2, 3)]


def test_action_profiles(cli, exchange):
    printed = cli(
        "act_prof_create_member marks mark 1\nact_prof_create_member marks mark 2\n"
        "act_prof_create_group marks\nact_prof_add_member_to_group marks 1 0\n"
        "table_indirect_add marking 5 => 0\ntable_indirect_add_with_group marking 6 => 0\n"
        "act_prof_modify_member marks mark 0 0xee\nact_prof_dump marks\ntable_dump_entry marking 1\n"
        f"table_set_default routes forward 2 {MAC}\ntable_dump_member marking 1\n"
    )
    assert printed[10] == "Dumping member 1\nAction entry: mark - 02"
    assert printed[1:3] == [
        "Member has been created with handle 1",
        "Group has been created with handle 0",
    ]
    assert printed[5].endswith("Entry has been added with handle 1")
    assert printed[7] == lines("""
        ==========
        MEMBERS
        **********
        Dumping member 0
        Action entry: mark - ee
        **********
        Dumping member 1
        Action entry: mark - 02
        ==========
        GROUPS
        **********
        Dumping group 0
        Members: [1]""")
    assert printed[8].endswith("Index: group(0)")
    assert exchange(probe(mark=5), probe(mark=6), count=2) == [
        (2, probe(mark=2)),
        (2, probe(mark=0xEE)),
    ]


def test_a_queue_has_its_rate_and_depth_in_packets(cli, exchange, switch):
    cli(f"table_set_default routes forward 2 {MAC}\nset_queue_depth 5\nset_queue_rate 1 2\n")

    def qdisc():
        return json.loads(switch.run("tc -s -j qdisc show dev port2 root"))[0]

    def overflows():
        """The daemon takes a moment to see the new qdisc."""
        exchange(*[probe()] * 20, count=0)
        return qdisc()["drops"]

    eventually(overflows)
    assert qdisc()["qlen"] in (4, 5)
    assert cli("set_queue_rate 0\n") == [""]
    assert qdisc()["kind"] == "noqueue"


def test_the_program_is_described(cli):
    tables, actions, ports = cli("show_tables\ntable_show_actions marking\nshow_ports\n")
    assert f"{'In.routes':30} [implementation=None, mk=hdr.probe.address(lpm, 32)]" in tables
    assert "implementation=In.marks" in tables and "multicast" not in tables
    assert f"{'mark':30} [value(8)]" in actions
    assert ports.splitlines()[3].split() == ["2", "port2", "UP"]


def test_a_faulty_line_is_reported_and_the_next_one_runs(cli):
    cli("table_add routes drop 10.0.0.0/8 =>\n")
    faults = {
        "table_add routes drop 10.0.0.0/8 =>": "Invalid table operation (DUPLICATE_ENTRY)",
        "table_add rutes drop 1 =>": "did you mean",
        "table_add routes forward 11.0.0.0/8 => 2": "expected 2 values",
        "table_add routes drop 1 2 =>": "expected 1 values",
        "table_add rules mirror 0&&&0 1->2 =>": "priority",
        "table_add": "expected table_add TABLE ACTION",
        "table_delete routes x": "Bad format for entry handle",
        "table_modify routes forward 0 => 2": "expected 2 values",
        "table_dumb routes": "did you mean 'table_dump'",
        "counter_read nothing 0": "Invalid counter name",
        "counter_read seen 4": "Error: ",
        "counter_read seen -1": "Error: ",
        "register_read last_port 99999999999999999999999": "Error: ",
        "mc_node_create 1 70000": "Error: ",
        "mirroring_get 6": "no session 6",
        "set_queue_rate 5 9": "no port 9",
        "port_add eth0 4": "give all ports with -i",
        "table_dump \0é": "Error: ",
        "x" * (1 << 20): "at most 1,048,576 bytes",
    }
    *answers, count = cli("\n".join(faults) + "\ntable_num_entries routes\n")
    for answer, expected in zip(answers, faults.values(), strict=True):
        assert expected in answer
    assert count == "1"


def test_a_file_from_windows_is_read_as_any_other(cli):
    clean = "table_set_default routes drop\n\n# a comment\ntable_num_entries routes\n"
    assert cli("\ufeff" + clean.replace("\n", "\r\n")) == cli(clean)


def test_only_root_reaches_the_switch(switch):
    connect = "socat -u /dev/null UNIX-CONNECT:$(echo /run/hairpin/*.console)"
    switch.run(connect)
    as_nobody = f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"
    assert "Permission denied" in switch.run(f"{as_nobody} {connect}", status=1)
    assert switch.run("socat -u TCP:127.0.0.1:9191 -") == ""
    missing = switch.run(f"{stand_in('simple_switch_CLI')} --thrift-port 9192", status=1)
    assert "no switch of this network namespace has the Thrift port 9192" in missing
