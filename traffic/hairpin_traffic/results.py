"""A benchmark's figures, and the files that hold them. docs/performance.md has the format."""

import csv
import json
import os
import platform
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from jinja2 import Environment

from hairpin_p4.errors import HairpinError

FORMAT_VERSION = 1
COLUMNS = ("name", "unit", "median", "lowest", "highest", "times_fib")


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    samples: list[float]
    times_fib: float | None = None


@dataclass(frozen=True)
class Results:
    scenario: str
    settings: dict[str, object]
    rows: list[Row]

    def document(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "scenario": self.scenario,
            "provenance": "measured",
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "machine": _machine(),
            "settings": self.settings,
            "rows": [
                {
                    "name": row.name,
                    "unit": row.unit,
                    "median": median(row.samples),
                    "lowest": min(row.samples),
                    "highest": max(row.samples),
                    "times_fib": row.times_fib,
                    "samples": row.samples,
                }
                for row in self.rows
            ],
        }


def prepare_folder(folder: Path) -> None:
    """Before measuring, so that a wrong path does not cost the run."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise HairpinError(f"cannot create {folder}: {error.strerror}") from None


def write_results(document: dict[str, Any], folder: Path) -> None:
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    report = Environment(autoescape=True).from_string(template).render(document)
    try:
        (folder / "results.json").write_text(json.dumps(document, indent=1) + "\n")
        (folder / "report.html").write_text(report, encoding="utf-8", errors="replace")
        with (folder / "results.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(document["rows"])
    except OSError as error:
        raise HairpinError(f"cannot write {error.filename}: {error.strerror}") from None


def _machine() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return {
        "cpu": next(models, platform.machine()),
        "cpus": len(os.sched_getaffinity(0)),
        "kernel": platform.release(),
        "driver": "veth",
        "hairpin": version("hairpin"),
    }
