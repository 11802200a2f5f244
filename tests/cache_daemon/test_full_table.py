"""A real BGP table, from Debian's python3-pyasn."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest
from support.commands import eventually, patient
from support.traffic import steady_stream

from hairpin_daemon import client
from hairpin_offload.prefixes import Prefix, default_table, read_prefixes
from hairpin_traffic import lab
from hairpin_traffic.libbpf import attached_program
from hairpin_traffic.streams import udp_frames

pytestmark = pytest.mark.slow

GATEWAYS = range(10, 18)


@pytest.fixture(scope="module")
def table():
    return lab.outside_lab(read_prefixes(default_table()))


@pytest.fixture
def hosts(plain_daemon):
    with lab.temporary_lab() as built:
        lab.add_neighbours(built.router, "out0", 2, GATEWAYS)
        yield built


def up(hosts):
    with hosts.router.entered():
        return client.up(["in0", "out0"], patient())


def status(hosts):
    with hosts.router.entered():
        return client.wait_until_in_step()


def route_count(hosts):
    return sum(
        each["entries"] for each in status(hosts)["tables"] if each["role"].startswith("routes")
    )


def sample(table, version, count):
    """Addresses inside prefixes, at their edges, and just beyond."""
    rng = random.Random(version)
    found = []
    for prefix in rng.choices([each for each in table if each.version == version], k=count):
        offset = rng.choice(
            [0, -1, prefix.host_mask, prefix.host_mask + 1, rng.randint(0, prefix.host_mask)]
        )
        found.append(Prefix(version, prefix.address + offset, prefix.width))
    return [each.host(0) for each in lab.outside_lab(found) if each.is_routable]


def assert_agrees_with_kernel(hosts, version, addresses):
    source = lab.address(version, 1, 2)
    queries = "".join(f"route get {each} from {source} iif in0\n" for each in addresses)
    with hosts.router.entered():
        command = ["ip", "-force", "-json", "-batch", "-"]
        replies = subprocess.run(command, input=queries, capture_output=True, text=True).stdout
    routes = [route for line in replies.splitlines() for route in json.loads(line)]
    kernel = {
        route["dst"]: lab.mac(2, int(re.split("[.:]", route["gateway"])[-1])) for route in routes
    }
    assert len(kernel) > len(set(addresses)) * 0.7

    untouched = lab.mac(1, 1)
    with hosts.router.entered(), attached_program("in0") as program:
        ours = [
            program.edit(frame)[:6].hex(":") for frame in udp_frames(untouched, source, addresses)
        ]
    assert ours == [kernel.get(each, untouched) for each in addresses]


def test_100000_addresses_get_the_kernels_answer(hosts, table):
    lab.load_routes(hosts.router, table, 2, GATEWAYS)
    up(hosts)
    for version, count in ((4, 100_000), (6, 30_000)):
        assert_agrees_with_kernel(hosts, version, sample(table, version, count + 100)[:count])


def test_ten_reloads_leave_memory_flat(hosts, table):
    """By turns, the routes are withdrawn one by one and lost with their link."""
    pid = up(hosts)["pid"]
    sizes, counts = [], set()
    for reload in range(10):
        lab.load_routes(hosts.router, table, 2, GATEWAYS)
        counts.add(route_count(hosts))
        sizes.append(
            int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
        )
        assert not any(each["full"] for each in status(hosts)["tables"])
        if reload % 5 == 1:
            hosts.router.batch(f"route delete {prefix} metric 2048" for prefix in table)
        else:
            hosts.router.ip(
                "link set out0 down",
                "link set out0 up",
                "address add 2001:2:0:2::1/64 dev out0 nodad",
            )
        assert route_count(hosts) < 50
    assert min(counts) >= len(table)
    assert max(sizes[5:]) <= 1.05 * max(sizes[:5])


SPEAKER = """
router id 198.18.2.2;
protocol device {{}}
protocol static table4 {{ ipv4; {routes[4]} }}
protocol static table6 {{ ipv6; {routes[6]} }}
protocol bgp {{
    local 198.18.2.2 as 65002; neighbor 198.18.2.1 as 65001; connect delay time 1; hold time 3600;
    ipv4 {{ import none; next hop keep; export filter {{ bgp_next_hop = gw; accept; }}; }};
    ipv6 {{ import none; next hop keep; export filter {{ bgp_next_hop = gw; accept; }}; }};
}}
"""
LISTENER = """
router id 198.18.2.1;
protocol device {}
protocol kernel { ipv4 { export all; }; }
protocol kernel { ipv6 { export all; }; }
protocol bgp {
    local 198.18.2.1 as 65001; neighbor 198.18.2.2 as 65002; passive; hold time 3600;
    ipv4 { import all; export none; };
    ipv6 { import all; export none; };
}
"""


def test_bird_announces_withdraws_and_announces_under_traffic(hosts, table, tmp_path):
    def bird(namespace, name, configuration):
        (tmp_path / name).write_text(configuration)
        namespace.run("bird", "-c", str(tmp_path / name), "-s", str(tmp_path / f"{name}.ctl"))

    def tell_speaker(verb):
        hosts.right.run("birdc", "-s", str(tmp_path / "speaker.ctl"), verb, '"table*"')

    def own_routes():
        listed = [
            json.loads(
                hosts.router.run(
                    "ip", f"-{v}", "-json", "route", "show", "table", "all", "proto", "kernel"
                )
            )
            for v in (4, 6)
        ]
        return len({route["dst"] for routes in listed for route in routes})

    table = [prefix for prefix in table if prefix.is_routable]
    routes = {4: [], 6: []}
    for at, prefix in enumerate(table):
        gateway = lab.address(prefix.version, 2, GATEWAYS[at % len(GATEWAYS)])
        routes[prefix.version].append(f"route {prefix} via {gateway};\n")
    up(hosts)
    own = eventually(lambda: route_count(hosts) == own_routes() and own_routes())
    with steady_stream(hosts, pause=0.002):
        bird(hosts.router, "listener", LISTENER)
        bird(
            hosts.right,
            "speaker",
            SPEAKER.format(routes={v: "".join(each) for v, each in routes.items()}),
        )
        for verb, wanted in (("disable", len(table)), ("enable", 0), (None, len(table))):
            eventually(lambda wanted=wanted: route_count(hosts) == wanted + own, 600, pause=0.5)
            if verb:
                tell_speaker(verb)

    in_linux = sum(
        hosts.router.run("ip", f"-{v}", "route", "show", "proto", "bird").count("\n")
        for v in (4, 6)
    )
    assert in_linux == len(table)
    for version in (4, 6):
        every = [each.host(0) for each in table if each.version == version]
        assert_agrees_with_kernel(hosts, version, every)
