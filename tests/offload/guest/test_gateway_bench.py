"""The gateway's rivals, on a kernel that has flowtables."""

import shutil

from hairpin_offload.prefixes import Prefix
from hairpin_traffic.generators.base import Load
from hairpin_traffic.harness import Harness, Point
from hairpin_traffic.namespaces import Cleanup
from hairpin_traffic.route_list import RouteList
from hairpin_traffic.scenario import Experiment, Scenario
from hairpin_traffic.workloads.base import Inputs


def test_flowtables_pass_the_check_in_their_fast_paths(monkeypatch):
    monkeypatch.setattr("hairpin_traffic.harness.CHECKED_PACKETS", 8)
    experiment = Experiment(
        title="Flowtables", workload="gateway", generator="scapy", flows=[16], destinations=[8]
    )
    with Cleanup() as cleanup:
        inputs = Inputs(RouteList([Prefix.parse("20.0.0.0/8")]), "router")
        harness = Harness(Scenario(cpus=[0, 0], experiment=[experiment]), inputs, cleanup)
        for name in ["flowtable"] + ["xdp-forward"] * bool(shutil.which("xdp-forward")):
            point = Point(experiment, experiment.cases[0], name)
            forwarder = harness.ready(point)[0].forwarder
            slow = forwarder.slow_packets()
            assert harness.trial(point, Load(0.01, 500)).received == 5
            assert forwarder.slow_packets() == slow >= 16
