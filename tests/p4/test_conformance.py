"""`make conformance`, on a corpus of a few programs."""

import subprocess
import sys
from pathlib import Path

import conformance
import pytest
from support.programs import v1model

GOOD, CALLING = v1model("hdr.h.a = 1;"), "extern void mine();\n" + v1model("mine();")
CORPUS = {
    "p4_16_samples/loading.p4": GOOD,
    "p4_16_samples/passing.p4": GOOD,
    "p4_16_samples/passing.stf": "packet 0 0000\nexpect 0 0100",
    "p4_16_samples/failing.p4": GOOD,
    "p4_16_samples/failing.stf": "packet 0 0000\nexpect 0 0200",
    "p4_16_samples/nested/calling.p4": CALLING,
    "p4_16_samples/nested/include/part.p4": "not a program",
    "p4_16_errors/caught.p4": v1model("hdr.h.z = 1;"),
    "p4_16_errors/missed.p4": GOOD,
}


def group(outcome, program, message=None):
    pattern = f"message = '{message}'\n" if message else ""
    return f"[[{outcome}]]\ncause = 'Why'\n{pattern}programs = ['{program}']\n"


REFUSED = group("refused", "nested/calling", "extern mine")
FAILS = group("fails", "failing", "byte 0 differs")
LOADS = group("loads", "missed")


@pytest.fixture
def run(tmp_path):
    for name, text in CORPUS.items():
        (path := tmp_path / "testdata" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(listed, *names):
        (tmp_path / "list.toml").write_text(listed)
        command = [sys.executable, conformance.__file__, "--all", "--list", tmp_path / "list.toml"]
        return subprocess.run([*command, tmp_path, *names], capture_output=True, text=True)

    return run


def surprises(result):
    assert result.returncode == 1, result.stdout + result.stderr
    return [line.split(" ", 1)[1] for line in result.stdout.splitlines() if "UNEXPECTED" in line]


def test_a_right_list_passes(run):
    result = run(REFUSED + FAILS + LOADS)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (
        0,
        "1 pass their packet tests, 1 others load, 1 are rightly refused; 3 expected failures, 0 unexpected",
    )


def test_each_kind_of_failure_must_be_listed(run, tmp_path):
    assert surprises(run("")) == [
        "p4_16_errors/missed.p4 is not listed, but loads",
        f"p4_16_samples/failing.p4 is not listed, but fails: {tmp_path}/testdata/p4_16_samples/failing.stf:2: byte 0 differs",
        "p4_16_samples/nested/calling.p4 is not listed, but refused: Hairpin does not support the extern mine here",
    ]


def test_what_no_longer_fails_must_leave_the_list(run):
    stale = group("refused", "loading", ".") + group("fails", "passing", ".")
    stale += group("loads", "caught") + group("loads", "gone")
    assert surprises(run(REFUSED + FAILS + LOADS + stale)) == [
        "p4_16_errors/caught.p4 no longer fails; take it off the list (Why)",
        "p4_16_errors/gone.p4 is listed, but not in the corpus",
        "p4_16_samples/loading.p4 no longer fails; take it off the list (Why)",
        "p4_16_samples/passing.p4 no longer fails; take it off the list (Why)",
    ]


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("calling", group("refused", "nested/calling", "extern digest")),
        ("failing", group("fails", "failing", "byte 1 differs")),
        ("failing", group("refused", "failing", "byte 0 differs")),
    ],
)
def test_the_cause_must_be_the_listed_one(name, listed, run):
    (problem,) = surprises(run(listed, name))
    assert f"{name}.p4 is listed for another cause (Why), but " in problem


def test_a_fault_of_hairpins_is_not_a_refusal(run, tmp_path):
    (tmp_path / "testdata/p4_16_errors/unreadable.p4").symlink_to("nowhere")
    (problem,) = surprises(run("", "unreadable"))
    assert problem.startswith("p4_16_errors/unreadable.p4 is not listed, but breaks: ")


def test_p4info_is_compared_with_p4cs(run, tmp_path):
    (outputs := tmp_path / "testdata/p4_16_samples_outputs").mkdir()
    (outputs / "loading.p4.p4info.txtpb").write_text('pkg_info { arch: "v1model" }')
    (outputs / "passing.p4.p4info.txtpb").write_text('pkg_info { arch: "v1model" name: "x" }')
    assert surprises(run(group("differs", "loading", "."), "--p4info")) == [
        f"{outputs.name}/loading.p4.p4info.txtpb no longer fails; take it off the list (Why)",
        f'{outputs.name}/passing.p4.p4info.txtpb is not listed, but differs: -  name: "x"',
    ]
    result = run(group("differs", "passing", "name"), "--p4info")
    assert result.returncode == 0
    assert "P4Info equals p4c's for 1 of 2 v1model programs" in result.stdout


def test_running_nothing_is_no_success(run):
    assert run("", "nothing").returncode == 1


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (LOADS + LOADS, "p4_16_errors/missed.p4 is listed twice"),
        (group("breaks", "loading", "."), "'breaks' is not one of refused, fails, loads"),
        (group("refused", "loading"), "must have just these: cause, message, programs"),
    ],
)
def test_a_malformed_list(listed, message, run):
    result = run(listed)
    assert result.returncode == 2
    assert message in result.stderr


def test_the_real_list_is_well_formed():
    expected = conformance.read_list(Path(conformance.__file__).with_suffix(".toml"))
    assert expected["p4_16_samples/extern-funcs-bmv2.p4"].outcome == "refused"
