"""The benchmarks of P4Runtime, and of TCP through three switches."""

from support.benches import BENCHMARKING, leftovers, measure, write_scenario

pytestmark = BENCHMARKING


def test_entries_go_through_p4runtime_and_tcp_through_each_chain(tmp_path):
    before = leftovers()
    kinds = 'kind = "p4runtime"; table = 2500', 'kind = "switch-chain"; seconds = 0.1'
    entries, chains = measure(write_scenario(tmp_path, *kinds)).experiments
    assert (entries.gaps, chains.gaps) == ([], [])
    assert {"written", "read", "server's peak memory"} <= {row.metric for row in entries.rows}
    assert {row.forwarder for row in chains.rows if row.median > 0} == {
        "hairpin",
        "bridge",
        "bridge-no-gro",
    }
    assert leftovers() <= before
