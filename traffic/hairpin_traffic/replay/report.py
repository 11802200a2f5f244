"""Writes the results as results.json, two plots, and one page that holds them all."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hairpin_p4.files import writing

from ..report import write_json
from ..report.plots import Plot
from . import sections
from .results import Offload, OffloadResults

_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# Okabe and Ito's colours, which readers who are colour-blind tell apart.
_CARD, _OTHERS = "#0072b2", "#bbbbbb"
_CAUSES = ("#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00")
_LABEL_LETTERS = 125


def write_report(results: OffloadResults, folder: Path) -> None:
    """The plots also go to plots/, as SVG and PDF."""
    write_json(results, folder)
    with matplotlib.rc_context(_STYLE):
        plots = {"share": _share_plot(results.offload), "messages": _message_plot(results.offload)}
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with writing():
        (folder / "plots").mkdir(exist_ok=True)
        images = {name: _save(plot, folder / "plots" / name) for name, plot in plots.items()}
        page = environment.get_template("report.html").render(
            results=results, offload=results.offload, images=images, sections=sections
        )
        (folder / "report.html").write_text(page, encoding="utf-8")


def _save(plot: Plot, stem: Path) -> str:
    """Returns the SVG as an address."""
    for suffix in (".svg", ".pdf"):
        plot.save(stem.with_suffix(suffix))
    return f"data:image/svg+xml;base64,{b64encode(stem.with_suffix('.svg').read_bytes()).decode()}"


def _share_plot(offload: Offload) -> Plot:
    figure, axes, edges = _over_time(
        offload, height=3.3 + 0.2 * min(len(offload.causes), len(_CAUSES))
    )
    packets = np.maximum([at.on_card + at.on_host for at in offload.intervals], 1)
    layers = [(f"the card ({offload.provenance})", _CARD, [at.on_card for at in offload.intervals])]
    for cause, colour in zip(offload.causes, _CAUSES, strict=False):
        label = f"{sections.place(cause)}: {cause.reason}"
        short = label if len(label) <= _LABEL_LETTERS else f"{label[: _LABEL_LETTERS - 1]}…"
        layers.append((short, colour, cause.by_interval))
    if rest := [cause.by_interval for cause in offload.causes[len(_CAUSES) :]]:
        layers.append(("other reasons", _OTHERS, np.sum(rest, axis=0).tolist()))

    bottom, handles = np.zeros(len(packets)), list[Artist]()
    for _, colour, counts in layers:
        top = bottom + 100 * np.asarray(counts) / packets
        handles.append(axes.stairs(top, edges, baseline=bottom, fill=True, color=colour))
        bottom = top
    counted = edges[len(edges) // 2], edges[-1]
    handles += axes.plot(counted, [offload.share.predicted] * 2, color="black", linestyle="--")
    labels = [*(label for label, _, _ in layers), "the study's prediction (simulated)"]
    figure.legend(handles, labels, loc="outside lower center", frameon=False)
    axes.set(ylabel="Packets (%)", ylim=(0, 100))
    return Plot("share", figure)


def _message_plot(offload: Offload) -> Plot:
    figure, axes, edges = _over_time(offload, height=2.2)
    rates = [at.messages for at in offload.intervals] / np.diff(edges)
    axes.stairs(rates, edges, fill=True, color=_CARD)
    axes.set(ylabel="Control messages a second", ylim=(0, max(1.05 * rates.max(), 10)))
    return Plot("messages", figure)


def _over_time(offload: Offload, height: float) -> tuple[Figure, Axes, list[float]]:
    """Also the edges of the intervals."""
    figure = Figure(figsize=(9, height), layout="constrained")
    axes, edges = figure.subplots(), [0, *(at.seconds for at in offload.intervals)]
    middle = edges[len(edges) // 2]
    axes.axvline(middle, color="black", linewidth=0.8, zorder=3)
    for text, at in (("warm-up", middle / 2), ("counted", (middle + edges[-1]) / 2)):
        axes.text(at, 1.02, text, transform=axes.get_xaxis_transform(), ha="center")
    axes.set(xlabel="Time (s)", xlim=(0, edges[-1]))
    return figure, axes, edges
