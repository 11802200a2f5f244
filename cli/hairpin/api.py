"""The public functions that take a P4 program, with the command's options as arguments."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from hairpin_control import library
from hairpin_p4.errors import HairpinError
from hairpin_p4.targets.profiles import Card
from hairpin_p4.toolchain import Compiled, Defines, Target, Toolchain


def compile_program(
    program: str | Path,
    output_dir: str | Path,
    *,
    include_dirs: Sequence[str | Path] = (),
    defines: Defines = (),
    target: str = "native",
    frontend: str = "hairpin",
    backend: str = "hairpin",
    form: str = "auto",
) -> Compiled:
    """Write NAME.bpf.c, NAME.bpf.o, NAME.json, NAME.p4info.txtpb and NAME.p4i."""
    from hairpin_p4.driver import lower_program

    card = Card() if _target(target) is Target.NFP else None
    lowered = lower_program(
        program, Toolchain.of(include_dirs, defines, frontend, backend, form), card
    )
    return lowered.compile(Path(output_dir), Target(target))


def load(
    program: str | Path,
    *,
    include_dirs: Sequence[str | Path] = (),
    defines: Defines = (),
    target: str = "native",
    frontend: str = "hairpin",
    backend: str = "hairpin",
    form: str = "auto",
) -> AbstractContextManager[library.LoadedProgram]:
    """Compile a program, and hold it in the kernel for as long as the `with` lasts. Needs root.

    With the target "nfp", each packet goes to the virtual card first.
    """
    toolchain = Toolchain.of(include_dirs, defines, frontend, backend, form)
    if _target(target) is Target.NATIVE:
        return library.load(program, toolchain)
    from hairpin_traffic.card_tests.loading import load_behind_card

    return library.load(program, toolchain, load_behind_card)


def _target(name: str) -> Target:
    try:
        return Target(name)
    except ValueError:
        raise HairpinError(f"the target is {' or '.join(Target)}, and not {name!r}") from None
