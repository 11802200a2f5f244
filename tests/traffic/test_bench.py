"""That the benchmarks run, report and clean up. How fast anything is, is not for a test."""

import csv
import json
import os
import signal
import socket
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support.benches import (
    BENCHMARKING,
    harness_of,
    leftovers,
    measure,
    on_terminal,
    write_scenario,
)
from support.commands import HAIRPIN, hairpin
from support.peers import needs_dpdk, needs_p4c, needs_xdp_forward

from hairpin_p4.files import find_program
from hairpin_traffic.generators.base import Load
from hairpin_traffic.libbpf import LabProgram
from hairpin_traffic.results import read_results

pytestmark = BENCHMARKING

ROUTE_GROUPS, RTM_NEWROUTE, RTM_DELROUTE = 0x440, 24, 25


def names(findings):
    return {(*row.case.values(), row.forwarder) for row in findings.rows}


@pytest.mark.slow
def test_quick(tmp_path):
    write_scenario(tmp_path, "")
    before = leftovers()
    result = hairpin(
        "bench", "--routes", tmp_path / "routes", "--rounds", 2, "-o", tmp_path / "out", "--json"
    )
    assert (result.returncode, leftovers()) == (0, before), result.stderr
    assert json.loads(result.stdout) == json.loads((tmp_path / "out/results.json").read_text())

    results = read_results(tmp_path / "out")
    (findings,) = results.experiments
    assert (results.complete, results.routes, results.nics["lab"]["name"]) == (
        True,
        {"ipv4": 3, "ipv6": 1},
        "veth",
    )
    assert [len(row.samples) for row in findings.rows] == [2] * 8
    assert [each.low <= each.value <= each.high for each in findings.ratios] == [True] * 6
    with (tmp_path / "out/results.csv").open() as file:
        assert {row["forwarder"] for row in csv.DictReader(file)} == {
            "kernel",
            "fib",
            "hairpin",
            "redirect",
        }
    assert sorted(each.suffix for each in (tmp_path / "out/plots").iterdir()) == [".pdf", ".svg"]


@pytest.mark.parametrize(
    "forwarder",
    [
        *("kernel", "fib", "subset", "generic", "hairpin", "handwritten", "rewrite", "redirect"),
        pytest.param("xdp-forward", marks=needs_xdp_forward),
        pytest.param("p4c", marks=needs_p4c),
    ],
)
def test_each_router_passes_the_check_and_circles_a_mix(tmp_path, forwarder):
    keys = f'forwarders = "{forwarder}"; family = [4, 6]; frame = "imix"'
    (findings,) = measure(write_scenario(tmp_path, keys)).experiments
    assert (findings.gaps, len(findings.trials)) == ([], 2)
    assert all(each.received == each.sent > 192 for each in findings.trials)


def test_the_four_vlan_cases_and_the_trunk(tmp_path):
    keys = 'forwarders = "hairpin"; family = [4, 6]; vlan = ["none", "in", "out", "both", "trunk"]'
    with harness_of(write_scenario(tmp_path, keys)) as (harness, points):
        for point in points:
            result = harness.trial(point, Load(0.01))
            assert result.counts["xdp"] >= result.received == result.sent > 192
            assert result.counts["stack"] < 10  # the far end's own multicast
        assert [harness.ready(point)[0].growth for point in points[:5]] == [0, -4, 4, 0, 0]


def test_a_short_stream_meets_nothing_of_a_long_one_before_it(tmp_path):
    keys = 'forwarders = "fib"; destinations = [65536, 1]; family = [4, 6]'
    with harness_of(write_scenario(tmp_path, keys)) as (harness, (long, _, _, short)):
        for point in (long, short) * 3:
            result = harness.trial(point, Load(0.02))
            assert result.received == result.sent


def test_routes_change_during_a_trial_and_are_restored_after_it(tmp_path: Path) -> None:
    keys = 'forwarders = "hairpin"; family = [4, 6]; changes = 100'
    with harness_of(write_scenario(tmp_path, keys)) as (harness, points):
        for point in points:
            deployment, stream = harness.ready(point)
            router = deployment.dut.namespace
            with router.entered(), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as events:
                events.bind((0, ROUTE_GROUPS))
                events.setblocking(False)
                result = harness.trial(point, Load(0.2))
                kinds = []
                with suppress(BlockingIOError):
                    while event := events.recv(4096):
                        kinds.append(event[4])
            assert result.received == result.sent
            assert kinds[:18] == [RTM_NEWROUTE, RTM_DELROUTE] * 9
            assert kinds.count(RTM_NEWROUTE) == kinds.count(RTM_DELROUTE)
            harness.check(point, stream)


def test_two_cores_each_get_their_share(tmp_path):
    cpus = sorted(os.sched_getaffinity(0))[:2] * 2
    with harness_of(
        write_scenario(tmp_path, 'forwarders = "fib"; cores = 2', top=f"cpus = {cpus}")
    ) as (harness, points):
        result = harness.trial(points[0], Load(0.05))
        shown = harness.deployment(points[0]).dut.namespace.run("ethtool", "-S", "in0")
    counts = [int(line.split()[-1]) for line in shown.splitlines() if "_xdp_redirect" in line]
    assert result.received == result.sent
    assert [count > 2 * 192 for count in counts] == [True, True]


def test_the_open_loop_sends_what_it_should_and_times_each_packet(tmp_path):
    keys = 'forwarders = "fib"; generator = "open-loop"; frame = "imix"; family = [4, 6]'
    with harness_of(write_scenario(tmp_path, keys)) as (harness, points):
        for point in points:
            result = harness.trial(point, Load(0.2, 500, is_timed=True))
            assert result.intended == 100
            assert sum(result.delays.values()) == result.received == result.sent > 0
            assert max(result.delays) < 1e6 * (result.seconds + 1)
        assert harness.trial(points[0], Load(0.02, 1e9)).fell_behind


def test_late_packets_of_an_earlier_trial_are_not_counted(tmp_path, monkeypatch):
    with harness_of(write_scenario(tmp_path, 'forwarders = "fib"; generator = "open-loop"')) as (
        harness,
        points,
    ):
        harness.ready(points[0])
        drained, late = harness.tester.drained, [252]
        monkeypatch.setattr(
            harness.tester,
            "drained",
            lambda sent: drained(sent) + (late.pop() if late else 0),
            raising=False,
        )
        result = harness.trial(points[0], Load(0.2, 500))
        monkeypatch.undo()
        assert (result.received, late) == (result.sent, [])


@pytest.mark.slow
def test_every_kind_of_experiment_gives_its_figures(tmp_path):
    few = 'forwarders = "kernel"'
    results = measure(
        write_scenario(
            tmp_path,
            'workload = "bare"',
            f'{few}; kind = "loss"',
            f'{few}; kind = "cpu"; rate = 1000',
            f'{few}; kind = "latency"; load = 10',
            'kind = "share"; forwarders = "hairpin"; generator = "scapy"; rate = 500',
            'kind = "start-up"',
            'kind = "convergence"',
            f'{few}; kind = "flame"; seconds = 0.2',
        )
    )
    *counted, flame = results.experiments
    assert [each.gaps for each in results.experiments] == [[]] * 8
    assert [len(each.rows) for each in counted] == [4, 2, 2, 5, 1, 4, 4]
    assert any("ip_forward" in stack for stack in flame.flames[0].stacks)


@pytest.mark.slow
def test_loads_of_entries_are_timed(tmp_path, monkeypatch):
    monkeypatch.setattr("hairpin_traffic.experiments.entry_load.COUNTS", (20,))
    (loads,) = measure(write_scenario(tmp_path, 'kind = "entry-load"')).experiments
    assert (loads.gaps, len(loads.rows)) == ([], 5 * 2 * 2)


def test_what_this_machine_cannot_run_is_said_and_the_rest_is_run(tmp_path):
    keys = 'forwarders = ["kernel", "offloaded"]; table = [1, 5]'
    results = measure(write_scenario(tmp_path, keys, "ring = 512", "cores = 256"))
    reasons = [gap.reason for each in results.experiments for gap in each.gaps]
    for wanted in (
        "the list has 2 IPv4 routes",
        "Netronome card",
        "real testbed",
        "two CPUs for each",
    ):
        assert any(wanted in reason for reason in reasons)
    assert (names(results.experiments[0]), results.failed) == ({(1, "kernel")}, False)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("ip.hop_limit - 1", "ip.hop_limit", "its output is wrong"),
        (
            "omd.output_port = hop.port;",
            "if (hdr.ipv6.isValid()) exit; omd.output_port = hop.port;",
            "it did not forward",
        ),
    ],
)
def test_a_forwarder_with_wrong_output_is_not_measured(tmp_path, p4_file, right, wrong, message):
    program = p4_file(find_program("router").read_text().replace(right, wrong))
    scenario = write_scenario(tmp_path, 'forwarders = "hairpin"; family = [4, 6]')
    result = hairpin("bench", scenario, "--program", program, "-o", tmp_path)
    assert (result.returncode, f"Failed: hairpin (IPv6): {message}" in result.stdout) == (1, True)
    assert names(read_results(tmp_path).experiments[0]) == {(4, "hairpin")}


def test_any_program_is_measured_with_its_own_entries(tmp_path):
    hop = "02:00:00:00:00:02 02:00:00:00:00:01"
    for port in (1001, 1002):
        (tmp_path / "entries").write_text(
            f"table_add routes4 forward 0.0.0.0/0 => {hop} {port} 7\n"
        )
        top = 'program = "subset_router"; entries = "entries"'
        (findings,) = measure(write_scenario(tmp_path, 'workload = "program"', top=top)).experiments
        assert (findings.gaps, names(findings)) == ([], {("generic",), ("hairpin",), ("redirect",)})


@pytest.mark.parametrize(
    ("step", "number", "rounds"),
    [
        ("preparing: fib", signal.SIGINT, 0),
        ("round 3 ", signal.SIGINT, 2),
        ("round 3 ", signal.SIGTERM, 2),
    ],
)
def test_an_interrupt_keeps_the_finished_trials_and_leaves_nothing(tmp_path, step, number, rounds):
    before = leftovers()
    scenario = write_scenario(tmp_path, 'rounds = 1000; generator = "open-loop"')
    with on_terminal([HAIRPIN, "bench", scenario, "-o", tmp_path]) as (bench, shown):
        assert any(step in line for line in shown)
        bench.send_signal(number)
        assert "Traceback" not in "".join(shown)
    assert (bench.returncode, leftovers()) == (130, before)
    results = read_results(tmp_path)
    assert (results.complete, len(results.experiments[0].trials) >= 3 * rounds) == (False, True)
    assert "did not finish" in (tmp_path / "report.html").read_text()


def test_a_log_gets_a_line_of_progress_for_each_tenth(tmp_path):
    """Continuous integration often asks for colours, which makes no log a terminal."""
    scenario = write_scenario(tmp_path, 'forwarders = "kernel"; rounds = 39; seconds = 0.01')
    result = hairpin("bench", scenario, env=os.environ | {"FORCE_COLOR": "1"})
    steps = [line.split()[0] for line in result.stderr.splitlines()]
    assert steps == [f"[{step}/40]" for step in range(1, 40, 4)]


def test_a_bad_route_list_is_refused_before_anything_is_built(tmp_path):
    (tmp_path / "routes").write_text("10.0.0.0/8\n10.0.0.300/24\n")
    result = hairpin("bench", "--routes", tmp_path / "routes", "-o", tmp_path / "out")
    assert (result.returncode, (tmp_path / "out").exists()) == (1, False)
    assert result.stderr.endswith(
        f"{tmp_path}/routes:2: '10.0.0.300/24' is not a prefix, such as 192.0.2.0/24\n"
    )


@pytest.mark.slow
def test_the_use_cases_and_their_baselines_pass_the_check(tmp_path):
    results = measure(
        write_scenario(
            tmp_path,
            'workload = "filter"; forwarders = ["unfiltered", "nftables", "hairpin"]; family = [4, 6]; table = 1',
            'workload = "filter"; kind = "transactions"; table = 1; rate = [0, 1000]',
            'workload = "balancer"; forwarders = ["nftables", "hairpin"]',
            'workload = "nat"',
        )
    )
    assert [(each.gaps, len(each.rows)) for each in results.experiments] == [
        ([], count) for count in (6, 4, 2, 2)
    ]


@pytest.mark.parametrize(
    "forwarders",
    [["spin", "poll", "busy-poll"], pytest.param(["dpdk"], marks=needs_dpdk)],
    ids=["xsk", "dpdk"],
)
@pytest.mark.slow
def test_each_process_passes_the_check_of_each_task(tmp_path, forwarders):
    tasks = (
        f'workload = "{task}"; forwarders = {forwarders}; seconds = 0.1'
        for task in ("rxdrop", "txpush", "l2fwd")
    )
    for findings in measure(write_scenario(tmp_path, *tasks)).experiments:
        assert (findings.gaps, [each.received > 0 for each in findings.trials]) == (
            [],
            [True] * len(forwarders),
        )
        assert ("not DPDK's speed on a NIC" in findings.notes[0]) == ("dpdk" in forwarders)


def test_an_interrupt_is_not_replaced_by_an_error_of_the_clean_up():
    with pytest.raises(KeyboardInterrupt), ExitStack() as cleanup:
        view = memoryview(LabProgram("tester", cleanup).variables())
        raise KeyboardInterrupt
    view.release()
