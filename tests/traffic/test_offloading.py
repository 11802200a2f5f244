"""The offload benchmark and the card's lab, each in a virtual machine of its own."""

import json
import random

import pytest
from support.commands import hairpin

from hairpin_offload.prefixes import Prefix
from hairpin_traffic.offloading import routes_that_matter
from hairpin_traffic.results import Capacity

pytestmark = pytest.mark.usefixtures("plain_daemon")


def test_the_routes_that_matter_are_those_that_overlap_a_block():
    rng = random.Random(1)

    def prefix(version, length):
        width = 32 if version == 4 else 128
        its = Prefix(version, rng.getrandbits(8) << width - rng.choice([22, 28, 32]), length)
        return its._replace(address=its.address & ~its.host_mask)

    prefixes = [prefix(v, rng.randint(0, top)) for v, top in ((4, 32), (6, 64)) for _ in range(500)]
    hosts = [prefix(v, width) for v, width in ((4, 32), (6, 128)) for _ in range(10)]
    blocks = [host._replace(length=24 if host.version == 4 else 48) for host in hosts]
    blocks = [each._replace(address=each.address & ~each.host_mask) for each in blocks]
    expected = [each for each in prefixes if any(each.holds(b) or b.holds(each) for b in blocks)]
    assert routes_that_matter(prefixes, hosts) == expected
    assert 100 < len(expected) < 900


def test_the_estimate_is_limited_by_the_card_or_by_the_host():
    capacity = Capacity(kernel=1, native=5, host_share=0.25)
    assert [capacity.with_card(rate) for rate in (10, 30)] == [10, 20]
    assert Capacity(1, 5, 0).with_card(30) == 30


@pytest.mark.slow
def test_the_virtual_cards_share_is_what_the_study_predicts(tmp_path):
    result = hairpin("bench", "offload", "--rounds", 1, "-o", tmp_path, "--json")
    assert result.returncode == 0, result.stderr
    rows = {row["name"]: row for row in json.loads(result.stdout)["rows"]}
    share, predicted, fixed = (
        rows[name]["median"]
        for name in ("offloaded: on the card", "on the card, by study", "the best fixed set")
    )
    assert share == pytest.approx(predicted, abs=3)
    assert share == pytest.approx(fixed, abs=5)
    assert {rows[f"{name}: forwarded"]["median"] for name in ("kernel", "native", "offloaded")} == {
        100
    }
    assert rows["NFP instructions"]["provenance"] == "virtual card"
    assert rows["with a 30 Mpps card"]["provenance"] == "estimated"
    assert not any(
        "Mpps" in row["unit"] for row in rows.values() if row["provenance"] == "virtual card"
    )
    assert "Estimated capacity" in (tmp_path / "capacity.svg").read_text()


@pytest.mark.slow
def test_the_cards_lab_runs_a_command_beside_an_offloaded_router():
    script = "ip netns exec lab-left ping -c 8 -i 0.3 198.18.20.2 && hairpin stats; exit 7"
    result = hairpin("lab", "card", "--", "sh", "-c", script)
    assert result.returncode == 7, result.stdout + result.stderr
    assert "8 received" in result.stdout
    assert ["nfp0", "card", "tx"] in [line.split()[:3] for line in result.stdout.splitlines()]


def test_a_cable_must_be_of_a_card_and_unused(twins, tmp_path):
    (tmp_path / "routes").write_text("20.0.0.0/8\n")
    twins.ours.router.ip("link add one type veth peer name two")
    for port, message in (
        ("in0", "in0 is in use"),
        ("one", "one has the veth driver"),
        ("x", "no interface x"),
    ):
        arguments = "--routes", tmp_path / "routes", "--port", port, "--peer", "two"
        result = hairpin("bench", "offload", *arguments, inside=twins.ours.router)
        assert (result.returncode, message in result.stderr) == (1, True), result.stderr
