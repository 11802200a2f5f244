"""Turns a scenario's names into the points to measure, and puts their rounds in order."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple
from pathlib import Path

from hairpin_p4.errors import HairpinError
from hairpin_p4.source import suggestion

from .experiments import KINDS
from .harness import Point
from .scenario import Experiment, Scenario
from .workloads import WORKLOADS

_SYNTHETIC_KEYS = ("frame", "destinations", "zipf")
_LOOKUP_KEYS = ("rule_set", "flows")


def check_names(scenario: Scenario, source: str) -> None:
    for number, experiment in enumerate(scenario.experiment, start=1):
        try:
            _check(experiment)
        except ValueError as error:
            raise HairpinError(f"{source}: experiment {number}: {error}") from None


def experiments_of(scenario: Scenario) -> list[Experiment]:
    """The user's capture and rule files take the place of the keys that describe synthetic ones.

    The published ratios go too, as they were measured with other inputs.
    """

    def with_files(experiment: Experiment) -> Experiment:
        kind, keys = KINDS[experiment.kind], dict[str, object]()
        if scenario.pcap and not kind.only and WORKLOADS[experiment.workload].replay:
            keys = dict.fromkeys(_SYNTHETIC_KEYS)
        elif scenario.classbench and "rule_set" in kind.keys:
            keys = {"rule_set": list(rule_files_of(scenario)), "table": None}
        else:
            return experiment
        against = None if experiment.against in keys else experiment.against
        return experiment.model_copy(update={**keys, "against": against, "published": {}})

    return list(map(with_files, scenario.experiment))


def rule_files_of(scenario: Scenario) -> dict[str, Path]:
    """By the name of their cases, which is the whole path only if two files need that."""
    paths = list(dict.fromkeys(map(Path, scenario.classbench or ())))
    by_name = {path.name: path for path in paths}
    return by_name if len(by_name) == len(paths) else {str(path): path for path in paths}


def forwarders_of(experiment: Experiment) -> list[str]:
    kind = KINDS[experiment.kind]
    usual = [kind.only, *kind.peers] if kind.only else WORKLOADS[experiment.workload].usual
    return experiment.forwarders or usual


def ratios_of(experiment: Experiment) -> list[tuple[str, str]]:
    """By default, of each forwarder to the workload's baseline, or else to the first."""
    if experiment.ratios:
        parts = (ratio.partition("/") for ratio in experiment.ratios)
        return [(top.strip(), bottom.strip()) for top, _, bottom in parts]
    if (kind := KINDS[experiment.kind]).only:
        return list(kind.ratios) or [(kind.only, peer) for peer in kind.peers]
    names, baseline = forwarders_of(experiment), WORKLOADS[experiment.workload].baseline
    baseline = baseline if baseline in names else names[0]
    return [(name, baseline) for name in names if name != baseline]


def points_of(experiment: Experiment) -> list[Point]:
    names = forwarders_of(experiment)
    return [Point(experiment, case, name) for case in experiment.cases for name in names]


def schedule(points: list[list[Point]], *, can_interleave: bool) -> Iterator[tuple[int, Point]]:
    """`points` are by experiment. Each comes with the number of its round.

    Each experiment's rounds are spread over the whole run, so that slow spells affect all alike.
    A testbed that must reload for each change has as few as the rounds allow.
    """
    rounds = [(number, its) for its in points for number in range(its[0].experiment.rounds)]
    if can_interleave:
        rounds.sort(key=lambda pair: (pair[0] + 0.5) / pair[1][0].experiment.rounds)
    for number, its in rounds:
        if not can_interleave:
            its = sorted(its, key=lambda at: (str(astuple(at.case.setup)), at.forwarder))
        # Back and forth, so that a drift in the machine's speed favours nobody.
        yield from ((number, point) for point in its[:: -1 if number % 2 else 1])


def _check(experiment: Experiment) -> None:
    _require("kind", experiment.kind, KINDS)
    _require("workload", experiment.workload, WORKLOADS)
    kind, names = KINDS[experiment.kind], forwarders_of(experiment)
    if kind.only and experiment.workload != "router":
        raise ValueError(f"{experiment.kind} is only for the router")
    if experiment.changes and (kind.only or experiment.workload != "router"):
        raise ValueError("changes is only for the router, under traffic")
    for name in names:
        _require(
            "forwarder",
            name,
            [kind.only, *kind.peers] if kind.only else WORKLOADS[experiment.workload].forwarders,
        )
    foreign = {*_LOOKUP_KEYS} - ({"flows"} if experiment.workload == "gateway" else set())
    for key in experiment.axes:
        if key not in kind.keys if kind.keys else key in foreign:
            raise ValueError(f"{experiment.kind} takes no {key}")
    for pair in ratios_of(experiment) if experiment.ratios else ():
        if not {*pair} <= {*names}:
            raise ValueError(f"a ratio is of two of its forwarders, as in '{names[-1]}/{names[0]}'")
    ratios = ["/".join(pair) for pair in ratios_of(experiment)]
    for name in experiment.published:
        _require("ratio", name, [*ratios, *(names if experiment.against else ())])
    if kind.needs_rate and not (experiment.rate or experiment.load):
        raise ValueError(f"{experiment.kind} needs a rate or a load")
    if not kind.needs_rate and not kind.only and (experiment.rate or experiment.load):
        raise ValueError(f"{experiment.kind} chooses its own rate, and takes no rate or load")


def _require(what: str, name: str, known: Iterable[str]) -> None:
    if name not in (known := list(known)):
        hint = suggestion(name.lower(), known) or f" (there are: {', '.join(known)})"
        raise ValueError(f"there is no {what} '{name}'{hint}")
