"""Runs the phases in order."""

import gc
import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pprint import pformat
from shutil import copyfile
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from . import clang, p4c
from .check import check, tree
from .describe import describe
from .errors import CompileError, HairpinError
from .files import DEVICE_CONFIG_SUFFIX, find_program, is_device_config, writing
from .fitting import Fit, fit
from .forms import Candidate, candidates
from .ir import printer
from .ir.statements import Names, Pipeline, Statement
from .lower import lower
from .lower.counts import defer_counts
from .manifest import Manifest
from .optimise.unroll import unroll
from .parse import parse
from .source import ProgramError, Source
from .targets.endings import all_obstacles, finishes_a_packet
from .targets.placement import Placement, place
from .targets.profiles import Card
from .toolchain import OWN, Backend, Compiled, Form, Frontend, Phase, Target, Toolchain

if TYPE_CHECKING:
    from .protobufs import Message

_RECURSION_LIMIT = 100_000


@dataclass(frozen=True)
class Lowered:
    """A program that is ready for any target. `placement` is set if a card is to run it."""

    source: Source
    pipeline: Pipeline
    placement: Placement | None
    path: Path
    toolchain: Toolchain
    checked: tree.Program

    @cached_property
    def p4info(self) -> "Message":
        """The program's config.P4Info."""
        from .p4info import build_p4info

        with reporting(self.source):
            return build_p4info(self.checked)

    @cached_property
    def uncut(self) -> Pipeline:
        """Unrolled, and as if a card had room for all of it."""
        with reporting(self.source):
            return _with_body(_with_body(self.pipeline, unroll), defer_counts)

    @cached_property
    def fitted(self) -> Fit:
        """What the card runs, and what it leaves to the host for lack of room."""
        assert self.placement
        with reporting(self.source):
            return fit(self.pipeline, self.uncut, self.placement)

    @cached_property
    def unrolled(self) -> Pipeline:
        """For the optimised form, and for a card. It shows the card's cuts, as obstacles."""
        return self._with_cuts(self.uncut)

    def optimised(self, target: Target) -> Pipeline:
        with reporting(self.source):
            if target is Target.NATIVE:
                return next(self._candidates()).pipeline
            return self.fitted.program.pipeline

    def require_offload(self) -> None:
        """Refuse a program of which the card would finish no packet."""
        assert self.placement
        with reporting(self.source):
            if finishes_a_packet(self.unrolled, self.placement):
                return
            errors = [
                ProgramError(each.span, each.problem)
                for each in all_obstacles(self.unrolled, self.placement)
            ]
        summary = "the card would finish no packet: it finishes only XDP_DROP and XDP_TX"
        errors.append(ProgramError(self.pipeline.span, summary))
        raise CompileError([self.source.diagnose(error) for error in errors])

    def c_text(self, target: Target) -> str:
        with reporting(self.source):
            if self.toolchain.backend is Backend.P4C_EBPF:
                return self._with_p4c()[0]
            if target is Target.NFP:
                return self.fitted.program.c_text
            with TemporaryDirectory() as scratch:
                return self.build(Path(scratch), target).c_file.read_text(encoding="utf-8")

    def compile(self, output_dir: Path, target: Target) -> Compiled:
        """What `build` writes, and for a controller NAME.p4info.txtpb and NAME.p4i."""
        from .p4info import serialise

        p4info_file = output_dir / f"{self.pipeline.name}.p4info.txtpb"
        config_file = output_dir / f"{self.pipeline.name}{DEVICE_CONFIG_SUFFIX}"
        p4info = serialise(self.p4info, p4info_file)
        built = self.build(output_dir, target)
        with writing():
            p4info_file.write_bytes(p4info)
            if config_file.resolve() != self.path.resolve():
                config_file.write_text(self.source.text, encoding="utf-8")
        return replace(built, p4info_file=p4info_file, device_config_file=config_file)

    def build(self, output_dir: Path, target: Target, *, for_test: bool = False) -> Compiled:
        """Write NAME.bpf.c, NAME.bpf.o and NAME.json, or nothing if the program is refused.

        A build `for_test` runs only under BPF_PROG_TEST_RUN, where it takes packets of any length.
        """
        names = [f"{self.pipeline.name}.{suffix}" for suffix in ("bpf.c", "bpf.o", "json")]
        with reporting(self.source), TemporaryDirectory() as scratch, writing():
            built = Compiled(*(Path(scratch, name) for name in names))
            description = describe(self.pipeline, self.placement)
            port: clang.Port = "test" if for_test else "live"
            try:
                if self.toolchain.backend is Backend.P4C_EBPF:
                    text, description = self._with_p4c()
                    built.c_file.write_text(text, encoding="utf-8")
                    clang.compile_bpf(built.c_file, built.object_file, port)
                elif target is Target.NFP:
                    built.c_file.write_text(self.c_text(target), encoding="utf-8")
                    built.object_file.write_bytes(self.fitted.program.elf)
                else:
                    chosen = self._build_for_host(built, port)
                    description["form"] = chosen.form.value
                    description["may_edit_packets"] = chosen.may_edit_packets
                built.manifest_file.write_text(json.dumps(description, indent=1) + "\n")
                output_dir.mkdir(parents=True, exist_ok=True)
                return Compiled(*(copyfile(Path(scratch, at), output_dir / at) for at in names))
            except clang.ClangError as error:
                raise ProgramError(self.pipeline.span, str(error)) from None

    def _with_cuts(self, pipeline: Pipeline) -> Pipeline:
        with reporting(self.source):
            return self.fitted.marked(pipeline) if self.placement else pipeline

    def _with_p4c(self) -> tuple[str, Manifest]:
        description = describe(self.pipeline)
        return p4c.build_with_p4c(self.path, self.toolchain, self.pipeline, description)

    def _candidates(self) -> Iterator[Candidate]:
        looped = _with_body(self._with_cuts(self.pipeline), defer_counts)
        yield from candidates(looped, self.unrolled, self.placement, self.toolchain.form)
        if self.toolchain.form is Form.OPTIMISED:
            raise ProgramError(self.pipeline.span, "the program needs the general form")

    def _build_for_host(self, built: Compiled, port: clang.Port) -> Candidate:
        failure: clang.TooLargeError = clang.StackOverflowError()
        for candidate in self._candidates():
            built.c_file.write_text(candidate.text, encoding="utf-8")
            try:
                clang.compile_bpf(built.c_file, built.object_file, port, candidate.stack_bytes)
                return candidate
            except clang.TooLargeError as error:
                failure = error
        raise failure


def _with_body(
    pipeline: Pipeline, change: Callable[[list[Statement], Names], list[Statement]]
) -> Pipeline:
    """The stages stay as they are: they have the general form, and hand no packet on."""
    return replace(pipeline, body=change(pipeline.body, pipeline.names))


def lower_program(
    program: str | Path,
    toolchain: Toolchain = OWN,
    card: Card | None = None,
    *,
    traced: bool = False,
) -> Lowered:
    path = find_program(program)
    source = _read(path, toolchain)
    with reporting(source):
        checked = check(parse(source), source)
        pipeline = lower(checked, source, path.stem, traced=traced, has_card=bool(card))
        if toolchain.backend is Backend.P4C_EBPF and (card or pipeline.package != "xdp"):
            raise HairpinError("--backend p4c-ebpf is only for xdp_model.p4, and cannot offload")
        for warning in pipeline.warnings:
            logging.getLogger("hairpin").warning(
                replace(source.diagnose(warning), severity="warning")
            )
        placement = place(pipeline, card) if card else None
        return Lowered(source, pipeline, placement, path, toolchain, checked)


def _read(path: Path, toolchain: Toolchain) -> Source:
    uses_p4c = toolchain.frontend is Frontend.P4C or toolchain.backend is Backend.P4C_EBPF
    if uses_p4c and is_device_config(path):
        raise HairpinError(
            f"{path.name}: p4c would preprocess a device config, so it is given none"
        )
    if toolchain.frontend is Frontend.P4C:
        return p4c.simplify(path, toolchain)
    return clang.preprocess(path, toolchain)


def show_phase(
    program: str | Path, phase: Phase, toolchain: Toolchain = OWN, card: Card | None = None
) -> str:
    """What a phase makes of a program, as text: for the card, if one is given."""
    if phase in (Phase.PREPROCESS, Phase.PARSE, Phase.CHECK):
        source = _read(find_program(program), toolchain)
        if phase is Phase.PREPROCESS:
            return source.text
        with reporting(source):
            syntax = parse(source)
            shown = syntax if phase is Phase.PARSE else check(syntax, source)
            return pformat(shown, width=100) + "\n"
    lowered = lower_program(program, toolchain, card)
    target = Target.NFP if card else Target.NATIVE
    if phase is Phase.EMIT:
        return lowered.c_text(target)
    with reporting(lowered.source):
        return printer.show(lowered.pipeline if phase is Phase.LOWER else lowered.optimised(target))


@contextmanager
def reporting(source: Source) -> Iterator[None]:
    """For the compiler's phases. It turns an error at a span into one that shows the source."""
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.disable()  # the trees only grow, and each collection would walk them all again
    try:
        yield
    except ProgramError as error:
        raise CompileError([source.diagnose(error)]) from None
    finally:
        sys.setrecursionlimit(limit)
        if was_collecting:
            gc.enable()
