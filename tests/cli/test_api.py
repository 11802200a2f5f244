"""The public Python interface."""

import re
from ipaddress import ip_network

import pytest
from support.commands import ROOT
from support.programs import REFLECTOR

import hairpin


def test_the_manuals_pytest_example_passes(pytester):
    (example,) = re.findall(
        r"```python\n(import pytest.*?)```", (ROOT / "docs/commands.md").read_text(), re.DOTALL
    )
    pytester.makepyfile(example)
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_a_running_program_by_its_names(twins, p4_file):
    twins.up(program=p4_file(REFLECTOR))
    with twins.ours.router.entered():
        state = hairpin.running()
        keys = {"protocol": 17, "dst": ip_network("10.0.0.0/8")}
        state.add("routes", keys, "reflect", {"mac": "02:00:00:00:00:09", "slot": 1})
        (entry,) = state.entries("routes")["entries"]
        assert entry["keys"] == {"hdr.h.protocol": "17", "hdr.h.dst": "10.0.0.0/8"}
        state.remove("routes", entry["keys"])
        assert (state.entries("routes")["entries"], state.counter("seen", 1)) == ([], 0)
        with pytest.raises(hairpin.HairpinError, match="did you mean 'routes'"):
            state.entries("route")
