"""Runs the corpus of a p4c checkout: make conformance P4C_SRC=DIR.

Each packet test must pass, or be refused at a line of P4. With --all, each other program must
load, or be refused so.
"""

import argparse
import logging
import os
import signal
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from hairpin_daemon import library
from hairpin_daemon.stf import run_test
from hairpin_p4.errors import CompileError, HairpinError

SECONDS = 120
GOOD = ("passed", "loads", "refused")


def give_up(*_):
    raise TimeoutError(f"it took over {SECONDS} s")


def judge(path):
    logging.getLogger("hairpin").disabled = True
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS)
    try:
        if path.with_suffix(".stf").exists():
            failures = run_test(path, None).failures
            return ("FAILED", failures[0]) if failures else ("passed", "")
        with library.load(path):
            return "loads", ""
    except CompileError as error:
        first = error.diagnostics[0]
        return (
            "CLANG" if "clang refused" in first.message else "refused",
            f"{first.line}: {first.message}",
        )
    except HairpinError as error:
        return "VERIFIER" if "verifier" in str(error) else "refused" if ".stf:" in str(
            error
        ) else "ERROR", str(error)
    except Exception:
        return "TRACEBACK", "".join(traceback.format_exc().splitlines(keepends=True)[-5:])
    finally:
        signal.alarm(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("names", nargs="*", help="only the programs whose names start so")
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()
    paths = [
        path
        for folder in ("p4_16_samples", "p4_16_errors")
        for path in sorted((options.checkout / "testdata" / folder).rglob("*.p4"))
        if path.name.startswith(tuple(options.names) or "")
        and (options.all or path.with_suffix(".stf").exists())
    ]
    totals = Counter()
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for path, (outcome, detail) in zip(paths, pool.map(judge, paths), strict=True):
            totals[outcome] += 1
            print(f"{outcome} {path.parent.name}/{path.name} {detail}".rstrip(), flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in totals.most_common()))
    return not paths or any(outcome not in GOOD for outcome in totals)


if __name__ == "__main__":
    sys.exit(main())
