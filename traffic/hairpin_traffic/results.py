"""A benchmark's figures, and the files that hold them. docs/performance.md has the format."""

import csv
import json
import os
import platform
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from jinja2 import Environment

from hairpin_p4.files import writing

FORMAT_VERSION = 1
CARD_RATES = (10, 30, 60)
CAPACITY_FORMULA = "min(card's rate, host's native rate / share left to the host)"
COLUMNS = ("name", "unit", "median", "lowest", "highest", "times_fib", "provenance")


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    samples: list[float]
    times_fib: float | None = None
    provenance: str = "measured"


@dataclass(frozen=True)
class Capacity:
    """What a card and a host could forward together, in Mpps. The host's rates are for one CPU."""

    kernel: float
    native: float
    host_share: float

    def with_card(self, card: float) -> float:
        """Every packet crosses the card, and the host must keep up with its own share."""
        return min(card, self.native / self.host_share) if self.host_share else card

    def rows(self) -> list[Row]:
        return [
            Row(
                f"with a {card} Mpps card",
                "Mpps",
                [self.with_card(card)],
                None,
                "estimated",
            )
            for card in CARD_RATES
        ]


@dataclass(frozen=True)
class Results:
    scenario: str
    settings: dict[str, object]
    rows: list[Row]
    capacity: Capacity | None = None

    def document(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "scenario": self.scenario,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "machine": _machine(),
            "settings": self.settings,
            "estimate": self.capacity and asdict(self.capacity) | {"formula": CAPACITY_FORMULA},
            "rows": [
                {
                    "name": row.name,
                    "unit": row.unit,
                    "median": median(row.samples),
                    "lowest": min(row.samples),
                    "highest": max(row.samples),
                    "times_fib": row.times_fib,
                    "provenance": row.provenance,
                    "samples": row.samples,
                }
                for row in self.rows
            ],
        }


def write_results(document: dict[str, Any], folder: Path) -> None:
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    report = Environment(autoescape=True).from_string(template).render(document)
    with writing():
        (folder / "results.json").write_text(json.dumps(document, indent=1) + "\n")
        (folder / "report.html").write_text(report, encoding="utf-8", errors="replace")
        if estimate := document["estimate"]:
            _plot(estimate, folder / "capacity.svg")
        with (folder / "results.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(document["rows"])


def _plot(estimate: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    capacity = Capacity(estimate["kernel"], estimate["native"], estimate["host_share"])
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    cards = [step / 4 for step in range(4 * CARD_RATES[-1] + 1)]
    axes.plot(cards, list(map(capacity.with_card, cards)), label="offloaded (estimated)")
    axes.axhline(capacity.native, color="C1", linestyle="--", label="native XDP (measured)")
    axes.axhline(capacity.kernel, color="C2", linestyle=":", label="kernel (measured)")
    share = f"{capacity.host_share:.1%} left to the host on the virtual card"
    axes.set_title(f"Estimated capacity with one CPU: {share}\n{CAPACITY_FORMULA}", size="medium")
    axes.set(xlabel="The card's own rate, assumed (Mpps)", ylabel="Mpps", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)


def _machine() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return {
        "cpu": next(models, platform.machine()),
        "cpus": len(os.sched_getaffinity(0)),
        "kernel": platform.release(),
        "hairpin": version("hairpin"),
    }
