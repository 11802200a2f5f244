"""The report's account of how its figures were taken. It covers only what the run did."""

from collections.abc import Iterator

from ..cases import Case
from ..ratios import BLOCKS, CONFIDENCE
from ..results import Findings, Labels, Results
from ..workloads import WORKLOADS
from .tables import LIMITED

_GENERATORS = {
    "closed-loop": "a closed loop, which sends packets as fast as the forwarder takes them",
    "open-loop": "an AF_XDP socket, which sends whether or not the forwarder keeps up",
    "scapy": "Scapy, which checks every packet",
    "trex": "TRex",
}
_WITH_OWN_INPUTS = (
    *("entry-load", "exact-lookup", "ternary-lookup", "rule-change", "hashes"),
    *("p4runtime", "switch-chain"),
)


def has_figures(findings: Findings) -> bool:
    return bool(findings.rows or findings.flames)


def sends_traffic(findings: Findings) -> bool:
    return has_figures(findings) and findings.generator is not None


def traffic_of(results: Results, findings: Findings) -> str:
    """Who sent an experiment's traffic, and the settings that its cases leave at their defaults."""
    if not sends_traffic(findings):
        return ""
    if not _takes_traffic(findings):
        return "The forwarders send packets of their own."
    sender = _GENERATORS.get(findings.generator or "", findings.generator)
    sentences = [f"The traffic comes from {sender}."]
    named = {key for case in _cases(findings) for key in case}
    if _is_synthetic(results, findings):
        defaults = {
            "family": f" over IPv{Case.family}",
            "frame": f", in frames of {Case.frame} bytes",
            "destinations": f", with {Case.destinations:,} random hosts",
        }
        details = "".join(text for key, text in defaults.items() if key not in named)
        sentences.append(f"It is UDP{details}.")
    if "cores" not in named:
        sentences.append("One core forwards.")
    return " ".join(sentences)


def method_of(results: Results) -> Iterator[str]:
    """The paragraphs that apply to the whole run."""
    sending = list(filter(sends_traffic, results.experiments))
    rows = [row for findings in results.experiments for row in findings.rows]
    ratios = [ratio for findings in results.experiments for ratio in findings.ratios]
    if sending:
        yield (
            "Before a forwarder was measured, a sample of its output was compared, byte for byte, "
            "with what it should be. The forwarder was then warmed up."
        )
    yield from _frame_sizes([findings for findings in sending if _is_synthetic(results, findings)])
    if any(len(row.samples) > 1 for row in rows):
        yield (
            "Measurements were repeated in interleaved rounds. A figure is the median of its "
            "rounds, and its quartiles show their spread."
        )
    if any(ratio.low is not None for ratio in ratios):
        yield (
            "A ratio was taken within each round, and the median of those is shown. Its "
            f"{CONFIDENCE:.0%} confidence interval is in brackets. For that, the rounds were "
            f"divided into at most {BLOCKS} consecutive groups, and Student's t was applied to the "
            "groups' medians. A shared machine can stay slow for most of a run, so the groups "
            "count as only two independent samples."
        )
    if any(row.limited for row in rows) or any(map(_has_set_trials_aside, sending)):
        yield (
            "Some trials were set aside, because the generator could not keep up or could not "
            "overload the forwarder."
        )
    if any(row.limited for row in rows):
        yield (
            f'A figure is marked "{LIMITED}" if that happened in half of its rounds or more. It '
            "does not show what the forwarder can do, and no ratio uses it."
        )


def inputs_of(results: Results) -> dict[str, str]:
    """The files that the figures depend on, by what they are."""
    scenario, inputs = results.scenario, {}
    measured = list(filter(has_figures, results.experiments))
    replayed = [findings for findings in measured if _is_replayed(results, findings)]
    routed = [findings for findings in measured if findings.kind not in _WITH_OWN_INPUTS]
    if any(findings.job != "program" or findings not in replayed for findings in routed):
        inputs["routes"] = "{ipv4:,} IPv4 and {ipv6:,} IPv6".format_map(results.routes)
    programmed = [at for at in routed if at.kind not in ("lpm-lookup", "new-connections")]
    if any(findings.job in ("router", "program") for findings in programmed):
        inputs["program"] = scenario["program"]
    if "entries" in scenario and any(findings.job == "program" for findings in measured):
        inputs["entries"] = scenario["entries"]
    if "classbench" in scenario and any(
        "rule_set" in row.case for at in measured for row in at.rows
    ):
        inputs["rules"] = ", ".join(scenario["classbench"])
    if replayed:
        inputs["capture"] = scenario["pcap"]
    return inputs


def _cases(findings: Findings) -> list[Labels]:
    return [row.case for row in findings.rows] + [flame.case for flame in findings.flames]


def _takes_traffic(findings: Findings) -> bool:
    forwarders = WORKLOADS[findings.job].forwarders.values() if findings.job in WORKLOADS else ()
    return not any(forwarder.originates for forwarder in forwarders)


def _is_replayed(results: Results, findings: Findings) -> bool:
    takes_captures = findings.job not in WORKLOADS or WORKLOADS[findings.job].replay is not None
    return "pcap" in results.scenario and sends_traffic(findings) and takes_captures


def _is_synthetic(results: Results, findings: Findings) -> bool:
    return not _is_replayed(results, findings)


def _frame_sizes(experiments: list[Findings]) -> Iterator[str]:
    labels = (case for findings in experiments for case in _cases(findings))
    cases = [(case.get("family"), case.get("frame", Case.frame)) for case in labels]
    if not cases:
        return
    sentences = ["As in RFC 2544, a frame's size includes its check sequence and no VLAN tag."]
    if any(family == 6 and frame in (64, 65, "imix") for family, frame in cases):
        sentences.append("The headers of UDP over IPv6 need 66 bytes, so no such frame is shorter.")
    if any(frame == "imix" for _, frame in cases):
        sentences.append("IMIX has seven frames of 64 bytes to four of 570 and one of 1,518.")
    yield " ".join(sentences)


def _has_set_trials_aside(findings: Findings) -> bool:
    """Whether a figure has fewer samples than its forwarder had rounds."""
    for row in findings.rows:
        trials = (trial for trial in findings.trials if trial.forwarder == row.forwarder)
        if len(row.samples) < len({trial.round for trial in trials if trial.case == row.case}):
            return True
    return False
