"""Compiles what the daemon is to run: the host's program and, for nfp ports, the card's.

The last build of each name is kept in the user's cache, as a router starts far more often than its
program changes. It is used only if the preprocessed source and the compiler are still the same.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

import hairpin_abi
from hairpin_p4 import clang
from hairpin_p4.errors import CompileError, HairpinError
from hairpin_p4.files import find_program, installed
from hairpin_p4.targets.profiles import Card
from hairpin_p4.toolchain import OWN, Target, Toolchain

from .loading import unattached, with_general_fallback

if TYPE_CHECKING:
    from hairpin_p4.driver import Lowered


@dataclass(frozen=True)
class Build:
    """Objects are in hex. `card_refusal` says why a card that was asked for has no object.

    A build `for_p4runtime` also has the serialised P4Info in hex, and the preprocessed source.
    """

    manifest: str
    host_object: str
    card_object: str | None = None
    card_refusal: str | None = None
    p4info: str | None = None
    device_config: str | None = None

    def require_card(self, program: str | Path) -> None:
        if self.card_refusal:
            raise HairpinError(f"cannot offload {program}:\n{self.card_refusal}")


def build_program(
    program: str | Path,
    toolchain: Toolchain = OWN,
    card: Card | None = None,
    *,
    for_p4runtime: bool = False,
) -> Build:
    path = find_program(program)
    name = _digest(path.stem, card, toolchain.form, for_p4runtime)
    file = user_cache_path("hairpin") / "builds" / f"{name}.json"
    # The user's p4c may have changed unseen.
    can_keep = (toolchain.frontend, toolchain.backend) == (OWN.frontend, OWN.backend)
    if can_keep:
        with suppress(OSError, ValueError):
            kept = json.loads(file.read_bytes())
            if kept["inputs"] == _inputs(clang.preprocess(path, toolchain).text):
                return Build(**kept["build"])

    from hairpin_p4.driver import lower_program

    lowered = lower_program(path, toolchain, card)
    build = _build(lowered)
    if for_p4runtime:
        p4info = lowered.p4info.SerializeToString().hex()
        build = replace(build, p4info=p4info, device_config=lowered.source.text)
    # A warning is to be seen at every start.
    if can_keep and not lowered.pipeline.warnings:
        _keep(file, json.dumps({"inputs": _inputs(lowered.source.text), "build": asdict(build)}))
    return build


def build_loadable(
    program: str | Path, toolchain: Toolchain, card: Card | None, *, for_p4runtime: bool = False
) -> Build:
    """The same, after a trial with the verifier: for a caller that cannot try again."""

    def tried(chosen: Toolchain) -> Build:
        build = build_program(program, chosen, card, for_p4runtime=for_p4runtime)
        with unattached(bytes.fromhex(build.host_object), build.manifest.encode()):
            return build

    return with_general_fallback(toolchain, tried)


def _build(lowered: "Lowered") -> Build:
    card_object = refusal = None
    with TemporaryDirectory() as folder:
        if lowered.placement:
            try:
                lowered.require_offload()
                card_object = lowered.build(Path(folder), Target.NFP).object_file.read_bytes().hex()
            except CompileError as error:
                refusal = str(error)
        host = lowered.build(Path(folder), Target.NATIVE)
        host_object = host.object_file.read_bytes().hex()
        return Build(host.manifest_file.read_text(), host_object, card_object, refusal)


def _keep(file: Path, text: str) -> None:
    """Whole or not at all. A router starts just as well with a read-only home."""
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=file.parent) as scratch:
            Path(scratch, file.name).write_text(text)
            Path(scratch, file.name).replace(file)


def _inputs(source: str) -> str:
    return _digest(source, _compiler_digest())


@cache
def _compiler_digest() -> str:
    compiler = Path(clang.__file__).parent
    files = [*compiler.rglob("*.py"), *compiler.rglob("*.lark"), *installed("bpf").rglob("*.h")]
    files += Path(hairpin_abi.__file__), Path(__file__)
    return _digest(*(file.read_text() for file in sorted(files)))


def _digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:32]
