"""The commands of the manual and of --help, as they are printed."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.benches import ROUTES
from support.commands import HAIRPIN, ROOT
from typer.main import get_command

from hairpin.command import app

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# In a page's commands, each of these is replaced by what follows it.
STAND_INS = {
    # This test is part of `make test`, which has made the setup.
    r"make (demo|test|setup|wheel)": rf"make --dry-run -C {ROOT} \1",
    r"/usr/local/bin": "$PWD",
    r"/opt/hairpin": "$PWD/installed",
    # The checkout's environment lends the dependencies.
    r"python3 -m venv (\S+)": rf"{sys.executable} -m venv \1\nlend_dependencies \1",
    r"pip install (.*whl)": r"pip install --no-deps \1\nuse_installed",
    r"hairpin bench quick": "hairpin bench quick --routes routes --rounds 2",
    # test_offloading.py, guest/test_benchmarks.py and test_trex.py run these with their cards.
    r"hairpin lab card": "hairpin lab card --help",
    r"hairpin bench offload": "hairpin bench offload --help",
    # tests/bmv2 runs these, where Mininet and the tutorials' scripts can do no harm.
    r"cd tutorials/.*(\ncp solution/.*)?": "",
    r"hairpin bmv2 .*": "hairpin bmv2 simple_switch --version",
    r"cd (examples/\w+)": rf"cp {ROOT}/\1/*.p[4y] .",
    r"\.\./\.\./\.venv/bin/python": sys.executable,
    r"\.venv/bin/pytest (\S+)": rf"{sys.executable} -m pytest --collect-only {ROOT}/\1",
}

# With a /run of its own, a page cannot meet the user's lab.
PRELUDE = f"""
mount -t tmpfs tmpfs /run
trap 'hairpin lab down 2>/dev/null || true' EXIT
sudo() {{ "$@"; }}
lend_dependencies() {{ echo {Path(pytest.__file__).parents[1]} >$(echo $1/lib/*/site-packages)/lent.pth; }}
use_installed() {{
    installed/bin/python -c 'import hairpin; assert "/installed/" in hairpin.__file__'
    for command in "compile filter" "check filter" "up eth0 eth1"; do installed/bin/hairpin $command; done
}}
"""


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def script_of(page):
    """And the lines that it is to print. A block whose first line names a file is that file."""
    script, printed = [], []
    for language, text in blocks(page):
        if named := re.match(r"(?://|#) (\w+\.\w+)\n", text):
            script.append(f"printf %s {shlex.quote(text)} >{named[1]}")
        elif language == "sh":
            for pattern, stand_in in STAND_INS.items():
                text = re.sub(pattern, stand_in, text)
            script.append(text)
        elif language == "console":
            for step in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.M)[1:]:
                command, *output = step.splitlines()
                script.append(f"{command} || true" if output else command)
                printed += output
    return "\n".join(script), printed


@pytest.mark.slow
@pytest.mark.xdist_group("benchmarks")
@pytest.mark.parametrize(
    "page", [each for each in PAGES if script_of(each)[0]], ids=lambda page: page.stem
)
def test_a_pages_commands(page, machine, tmp_path, plain_daemon):
    script, printed = script_of(page)
    (tmp_path / "routes").write_text(ROUTES)
    if "dist/" in script:
        # Here, as pip needs its index.
        wheel = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ROOT]
        subprocess.run(wheel, cwd=tmp_path, check=True)
    isolated = ["unshare", "--mount", "bash", "-exc", PRELUDE + script]
    path = f"{Path(HAIRPIN).parent}:{os.environ['PATH']}"
    with machine[0].entered():
        result = subprocess.run(
            isolated,
            cwd=tmp_path,
            env={**os.environ, "HOME": str(tmp_path), "PATH": path},
            capture_output=True,
            text=True,
            timeout=900,
        )
    assert result.returncode == 0, result.stdout + result.stderr
    remaining = iter(result.stdout.splitlines())
    for line in printed:
        pattern = re.escape(line).replace(re.escape("..."), ".*")
        assert any(re.fullmatch(pattern, each) for each in remaining), f"{line}\n{result.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w ]", "", each).replace(" ", "-") for each in headings]


def leaves(command, *path):
    if not hasattr(command, "commands"):
        yield pytest.param(list(path), command, id="-".join(path))
    for name, each in getattr(command, "commands", {}).items():
        yield from leaves(each, *path, name)


@pytest.mark.parametrize(("path", "command"), list(leaves(get_command(app))))
def test_each_command_has_an_example_that_it_accepts(path, command):
    (example,) = re.findall(r"Example: (?:sudo )?hairpin (.*)", command.help)
    words = shlex.split(example)
    assert words[: len(path)] == path
    command.make_context(path[-1], words[len(path) :])


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("comp", ["compile", "compare"]),
        ("compile fil", ["filter", "filtered_router", "filthy.p4"]),
        ("up lo --program ./f", ["./filthy.p4"]),
        ("bench th", ["thesis"]),
        ("up --mode n", ["native"]),
        ("explain ::1 --in lo", ["lo"]),
    ],
)
def test_completion(typed, offered, tmp_path):
    (tmp_path / "filthy.p4").touch()
    asking = {"COMP_WORDS": f"hairpin {typed}", "COMP_CWORD": str(len(typed.split()))}
    environment = {**os.environ, **asking, "_HAIRPIN_COMPLETE": "complete_bash"}
    answer = subprocess.check_output([HAIRPIN], env=environment, cwd=tmp_path, text=True)
    assert sorted(answer.split()) == sorted(offered)
