"""Compiles what the daemon is to run: the host's program and, for nfp ports, the card's."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from hairpin_p4.driver import Target, lower_program
from hairpin_p4.errors import CompileError, HairpinError
from hairpin_p4.targets.profiles import Card
from hairpin_p4.toolchain import OWN, Toolchain


@dataclass(frozen=True)
class Build:
    """Objects are in hex. `card_refusal` says why a card that was asked for has no object."""

    manifest: str
    host_object: str
    card_object: str | None = None
    card_refusal: str | None = None

    def require_card(self, program: str | Path) -> None:
        if self.card_refusal:
            raise HairpinError(f"cannot offload {program}:\n{self.card_refusal}")


def build_program(
    program: str | Path, toolchain: Toolchain = OWN, card: Card | None = None
) -> Build:
    lowered = lower_program(program, toolchain, card)
    card_object = refusal = None
    with TemporaryDirectory() as folder:
        if card:
            try:
                lowered.require_offload()
                card_object = lowered.build(Path(folder), Target.NFP).object_file.read_bytes().hex()
            except CompileError as error:
                refusal = str(error)
        host = lowered.build(Path(folder), Target.NATIVE)
        host_object = host.object_file.read_bytes().hex()
        return Build(host.manifest_file.read_text(), host_object, card_object, refusal)
