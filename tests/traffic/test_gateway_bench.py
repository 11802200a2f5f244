"""That the gateway's benchmark measures what it says. How fast anything is, is not for a test."""

from dataclasses import replace

import pytest
from scapy.all import TCP, Ether
from support.benches import BENCHMARKING, harness_of, measure, write_scenario

from hairpin_offload.prefixes import Prefix
from hairpin_p4.errors import HairpinError
from hairpin_traffic import conntrack
from hairpin_traffic.cases import CannotRunError
from hairpin_traffic.flows import Flows
from hairpin_traffic.generators.base import Load
from hairpin_traffic.report.method import traffic_of
from hairpin_traffic.workloads import gateway

pytestmark = BENCHMARKING

FLOWS = 'workload = "gateway"; flows = 300; destinations = 100'


@pytest.mark.parametrize("server", ["20.0.0.1", "2001:db8::1"])
def test_each_flow_has_its_own_ports_and_right_checksums(server):
    flows = Flows([Prefix.parse(server)] * 2, 1 << 15)
    packets = flows.frame("02:00:00:00:00:01", TCP() / b"odd")
    for stream, port in ((flows.requests(packets), "sport"), (flows.replies(packets), "dport")):
        sent = [Ether(frame) for frame in stream.sample(50)]
        assert len({getattr(packet, port) for packet in sent}) == 50
        for packet in sent:
            given, packet[TCP].chksum = packet[TCP].chksum, None
            assert Ether(bytes(packet))[TCP].chksum == given
    with pytest.raises(CannotRunError, match="too few ports for 65,536 flows"):
        Flows(flows.hosts, 1 << 16)


def test_only_the_gateway_under_test_has_flows_and_all_take_its_fast_path(tmp_path):
    keys = f'{FLOWS}; forwarders = ["nftables", "hairpin"]; frame = "imix"'
    with harness_of(write_scenario(tmp_path, keys)) as (harness, (linux, hairpin)):
        result = harness.trial(linux, Load(0.01))
        assert result.received == result.sent > 192
        result = harness.trial(hairpin, Load(0.01))
        assert result.counts["xdp"] >= result.received == result.sent > 192
        tables = [harness.dut(point).namespace for point in (linux, hairpin)]
        assert list(map(conntrack.count_entries, tables)) == [0, 300]
        deployment = harness.deployment(hairpin)
        assert deployment.cpu_seconds() > deployment.dut.cpu_seconds()

        limit = conntrack._setting(tables[0], "max")
        with pytest.raises(CannotRunError, match=f"nf_conntrack_max is {limit:,}"):
            conntrack.require_room(tables[0], limit + 1)


def test_a_gateway_that_leaves_its_flows_to_linux_gets_no_figure(tmp_path, monkeypatch):
    options = gateway._Hairpin.options
    monkeypatch.setattr(gateway, "_ASSURED_SECONDS", 0)
    monkeypatch.setattr(
        gateway._Hairpin, "options", lambda self: replace(options(self), established=False)
    )
    with (
        harness_of(write_scenario(tmp_path, f'{FLOWS}; forwarders = "hairpin"')) as (
            harness,
            (point,),
        ),
        pytest.raises(HairpinError, match=r"100\.0% of the packets keep missing its fast path"),
    ):
        harness.ready(point)


def test_new_connections_and_what_the_report_says(tmp_path):
    results = measure(
        write_scenario(
            tmp_path,
            'kind = "new-connections"; flows = 300; destinations = 100; family = 6',
            f'{FLOWS}; forwarders = ["flowtable", "nftables"]',
        )
    )
    connections, established = results.experiments
    assert [(ratio.of, ratio.to) for ratio in connections.ratios] == [("hairpin", "nftables")]
    assert connections.gaps == []
    skipped = [(gap.forwarders, gap.reason, gap.failed) for gap in established.gaps]
    measured = {row.forwarder for row in established.rows}
    assert (skipped, measured) in (
        ([], {"flowtable", "nftables"}),
        ([(["flowtable"], "this kernel has no flowtables", False)], {"nftables"}),
    )
    assert "The traffic comes from a closed loop" in traffic_of(results, established)
