"""That the benchmarks run, report and clean up. How fast anything is, is not for a test."""

import csv
import json
import signal
import subprocess
from pathlib import Path

import pytest
from support.commands import HAIRPIN, hairpin

from hairpin_p4.files import find_program

pytestmark = pytest.mark.usefixtures("plain_daemon")


@pytest.fixture
def routes(tmp_path):
    (tmp_path / "routes").write_text(
        "default\n10.0.0.0/16\n10.0.1.0/24\n198.18.0.0/25\n2001:db8::/32\n"
    )
    return tmp_path / "routes"


def leftovers():
    """Lab namespaces and daemons, so that a test can tell that it has added none."""
    daemons = subprocess.run(
        ["ps", "-C", "hairpind", "-o", "pid=,state="], capture_output=True, text=True
    )
    running = [line for line in daemons.stdout.splitlines() if not line.endswith("Z")]
    return {*Path("/run/netns").glob("*"), *running}


@pytest.mark.slow
def test_forwarding(routes, tmp_path):
    program = tmp_path / "<b>&.p4"
    program.write_text(find_program("router").read_text())
    before = leftovers()
    result = hairpin(
        "bench",
        "--routes",
        routes,
        "--rounds",
        2,
        "--program",
        program,
        "-o",
        tmp_path / "out",
        "--json",
    )
    assert (result.returncode, leftovers()) == (0, before), result.stderr

    document = json.loads(result.stdout)
    assert document == json.loads((tmp_path / "out/results.json").read_text())
    assert (document["format_version"], document["settings"]["ipv4_routes"]) == (1, 3)
    rows = {row["name"]: row for row in document["rows"]}
    for name in (
        f"IPv{v} {forwarder}" for v in (4, 6) for forwarder in ("kernel", "fib", "hairpin")
    ):
        assert len(rows[name]["samples"]) == 2
    assert rows["hairpin: finished in P4"]["median"] > 99.9
    with (tmp_path / "out/results.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == list(rows)
    assert "&lt;b&gt;&amp;.p4" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_convergence(routes):
    result = hairpin("bench", "convergence", "--routes", routes, "--json")
    assert result.returncode == 0, result.stderr
    assert len(json.loads(result.stdout)["rows"][0]["samples"]) == 1000


def test_a_forwarder_with_wrong_output_is_not_measured(routes, p4_file):
    wrong = find_program("router").read_text().replace("ip.hop_limit - 1", "ip.hop_limit")
    result = hairpin("bench", "--routes", routes, "--program", p4_file(wrong))
    assert (result.returncode, result.stdout) == (1, "")
    assert "the hairpin forwarder does not send what Linux does" in result.stderr


@pytest.mark.parametrize(
    ("step", "number"),
    [
        ("Loading", signal.SIGINT),
        ("Compiling", signal.SIGINT),
        ("round 1 ", signal.SIGINT),
        ("Warming", signal.SIGTERM),
    ],
)
def test_an_interrupt_leaves_nothing(routes, step, number):
    before = leftovers()
    with subprocess.Popen(
        [HAIRPIN, "bench", "--routes", routes],
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts a background job, such as these tests may be, with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as bench:
        assert any(step in line for line in bench.stderr)
        bench.send_signal(number)
        assert "Traceback" not in bench.stderr.read()
    assert (bench.returncode, leftovers()) == (130, before)


def test_a_bad_route_list_is_refused_before_anything_is_built(tmp_path):
    (tmp_path / "routes").write_text("10.0.0.0/8\n10.0.0.300/24\n")
    result = hairpin("bench", "--routes", tmp_path / "routes")
    assert result.returncode == 1
    assert result.stderr.endswith(
        f"{tmp_path}/routes:2: '10.0.0.300/24' is not a prefix, such as 192.0.2.0/24\n"
    )
