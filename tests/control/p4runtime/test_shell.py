import subprocess

from support.commands import ROOT
from support.p4runtime import EVERYTHING

from hairpin import compile_program


def test_p4runtime_shell_reads_and_writes_every_kind_of_entity(switch, tmp_path):
    compiled = compile_program(EVERYTHING, tmp_path)
    # -P, as the folder's own modules would shadow the shell's.
    command = [
        ROOT / "build/p4runtime-shell/bin/python",
        "-P",
        ROOT / "tests/support/shell_session.py",
    ]
    with switch.far.entered():
        done = subprocess.run(
            [*command, switch.address, compiled.p4info_file, compiled.device_config_file],
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert done.stdout.splitlines()[-1:] == ["done"], done.stderr
