"""Runs the corpus of a p4c checkout: make conformance P4C_SRC=DIR.

A valid program must load, and pass its packet test if it has one. An invalid one must be refused.
The P4Info of a v1model program must equal p4c's, and describe the same things as the manifest.
conformance.toml lists the exceptions by cause, and the run fails if that list is wrong either way.
"""

import argparse
import difflib
import logging
import os
import re
import signal
import sys
import tomllib
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

from correspondence import mismatches
from google.protobuf import text_format

from hairpin_control import library
from hairpin_control.stf import run_test
from hairpin_p4.describe import describe
from hairpin_p4.driver import lower_program
from hairpin_p4.errors import CompileError, HairpinError
from hairpin_p4.protobufs import config

SECONDS = 120
VALID, INVALID = "p4_16_samples", "p4_16_errors"
OUTPUTS, P4INFO = "p4_16_samples_outputs", ".p4info.txtpb"
# The outcomes that the list may excuse, and the file that a name in it stands for with each.
EXCUSABLE = {
    "refused": f"{VALID}/{{}}.p4",
    "fails": f"{VALID}/{{}}.p4",
    "loads": f"{INVALID}/{{}}.p4",
    "differs": f"{OUTPUTS}/{{}}.p4{P4INFO}",
}


class Result(NamedTuple):
    """A program `breaks` Hairpin by a traceback or a timeout, or if clang or the kernel refuses it."""

    outcome: Literal["passes", "loads", "refused", "fails", "equals", "differs", "breaks"]
    message: str = ""


class Expected(NamedTuple):
    outcome: str
    cause: str
    message: re.Pattern[str]


def read_list(path: Path) -> dict[str, Expected]:
    """By each program's path within testdata."""
    expected = {}
    for outcome, groups in tomllib.loads(path.read_text()).items():
        if outcome not in EXCUSABLE:
            raise ValueError(f"'{outcome}' is not one of {', '.join(EXCUSABLE)}")
        # A program that loads has no message. Any other must show that its cause is the listed one.
        wanted = ["cause", *["message"] * (outcome != "loads"), "programs"]
        for group in groups:
            if sorted(group) != wanted or not all(group.values()):
                raise ValueError(f"each [[{outcome}]] must have just these: {', '.join(wanted)}")
            failure = Expected(outcome, group["cause"], re.compile(group.get("message", "")))
            for program in group["programs"]:
                if (name := EXCUSABLE[outcome].format(program)) in expected:
                    raise ValueError(f"{name} is listed twice")
                expected[name] = failure
    return expected


def find_programs(testdata: Path) -> list[str]:
    """The files in a folder named include are only parts of programs."""
    paths = (path for folder in (VALID, INVALID) for path in (testdata / folder).rglob("*.p4"))
    relative = (path.relative_to(testdata) for path in paths)
    return sorted(str(path) for path in relative if "include" not in path.parts)


def find_p4infos(testdata: Path) -> list[str]:
    paths = sorted((testdata / OUTPUTS).rglob(f"*{P4INFO}"))
    return [str(p.relative_to(testdata)) for p in paths if 'arch: "v1model"' in p.read_text()]


def compare_p4info(path: Path) -> Result:
    """The message shows the first line that differs, with - if only p4c has it."""
    try:
        lowered = lower_program(str(path).replace(OUTPUTS, VALID).removesuffix(P4INFO))
        made = lowered.p4info
    except CompileError as error:
        return Result("differs", error.diagnostics[0].message)
    if problems := mismatches(made, describe(lowered.pipeline)):
        return Result("breaks", problems[0])
    wanted = text_format.Parse(path.read_text(), config.P4Info())
    if made == wanted:
        return Result("equals")
    texts = (text_format.MessageToString(message).splitlines() for message in (wanted, made))
    return Result("differs", list(difflib.unified_diff(*texts, n=0))[3])


def give_up(*_: object) -> None:
    raise TimeoutError(f"it took over {SECONDS} s")


def run(path: Path, with_packets: bool) -> Result:
    logging.getLogger("hairpin").disabled = True
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS)
    try:
        if path.name.endswith(P4INFO):
            return compare_p4info(path)
        if with_packets:
            failures = run_test(path, None).failures
            return Result("fails", failures[0]) if failures else Result("passes")
        with library.load(path):
            return Result("loads")
    except CompileError as error:
        message = error.diagnostics[0].message
        return Result("breaks" if "clang refused" in message else "refused", message)
    except HairpinError as error:
        is_of_test = str(error).startswith(f"{path.with_suffix('.stf')}:")
        return Result("fails" if is_of_test else "breaks", str(error))
    except Exception:
        return Result("breaks", traceback.format_exc(limit=-2))
    finally:
        signal.alarm(0)


def surprise(name: str, result: Result, expected: Expected | None) -> str | None:
    """What is wrong, given what the list says of the program."""
    right = ("refused",) if name.startswith(INVALID) else ("passes", "loads", "equals")
    is_right = result.outcome in right
    found = f"{result.outcome}: {result.message}".removesuffix(": ")
    if not expected:
        return None if is_right else f"is not listed, but {found}"
    if is_right:
        return f"no longer fails; take it off the list ({expected.cause})"
    if result.outcome != expected.outcome or not expected.message.search(result.message):
        return f"is listed for another cause ({expected.cause}), but {found}"
    return None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", help="only the programs whose names start so")
    parser.add_argument("--all", action="store_true", help="also those without a packet test")
    parser.add_argument("--p4info", action="store_true", help="only compare P4Info, without root")
    parser.add_argument("--list", type=Path, default=Path(__file__).with_suffix(".toml"))
    options = parser.parse_args()
    try:
        options.expected = read_list(options.list)
    except (OSError, ValueError, re.error) as error:
        parser.error(f"{options.list}: {error}")
    return options


def main() -> int:
    options = parse_options()
    testdata, expected = options.checkout / "testdata", options.expected
    p4infos = find_p4infos(testdata)
    corpus = find_programs(testdata) + p4infos
    tested = {
        name
        for name in corpus
        if name.startswith(VALID) and (testdata / name).with_suffix(".stf").exists()
    }
    names = [
        name
        for name in (p4infos if options.p4info else corpus if options.all else sorted(tested))
        if Path(name).name.startswith(tuple(options.names) or "")
    ]
    if not names:
        print(f"{testdata} has no such programs")
        return 1

    surprises = [f"{name} is listed, but not in the corpus" for name in expected.keys() - corpus]
    right, causes = Counter[str](), Counter[str]()
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        paths, with_packets = [testdata / name for name in names], [n in tested for n in names]
        for name, result in zip(names, pool.map(run, paths, with_packets), strict=True):
            print(result.outcome, name, flush=True)
            if problem := surprise(name, result, expected.get(name)):
                surprises.append(f"{name} {problem}")
            elif name in expected:
                causes[f"{result.outcome}: {expected[name].cause}"] += 1
            else:
                right[result.outcome] += 1

    for cause, count in causes.most_common():
        print(f"{count:5} {cause}")
    for problem in sorted(surprises):
        print(f"UNEXPECTED {problem}")
    if compared := len(set(names) & set(p4infos)):
        print(f"P4Info equals p4c's for {right['equals']} of {compared} v1model programs")
    print(
        f"{right['passes']} pass their packet tests, {right['loads']} others load, "
        f"{right['refused']} are rightly refused; "
        f"{causes.total()} expected failures, {len(surprises)} unexpected"
    )
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
