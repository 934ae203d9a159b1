"""The speeds that the library aims for, and how a run's results measure each."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from results import CHECK, Group, Result, Run, best, ours_of

LARGE_VOCABULARY = r"loss/v\d{5,}/rows\d+"
ORACLE_BATCH = "oracle/b32/n200/v30/noisy/sets"
PERSISTENT = "(static|small_h|dynamic),fp16,.*"


class NotMeasuredError(Exception):
    """Its message says why."""


Measure = Callable[[Run, Group], float]


def required(result: Result | None, group: Group, who: str, variant: str = ".*") -> Result:
    if result is not None:
        return result
    for one in group:
        if one.who == who and one.trouble and re.fullmatch(variant, one.variant):
            raise NotMeasuredError(f"`{one.implementation}` {one.trouble}")
    raise NotMeasuredError(f"no time from `{who}`")


def ours(group: Group) -> Result:
    return required(ours_of(group), group, "ocd")


def peer(group: Group, who: str, variant: str = ".*") -> Result:
    for one in group:
        if one.variant == CHECK and one.trouble:
            raise NotMeasuredError(f"`{one.implementation}` {one.trouble}")
    return required(best(group, who, variant), group, who, variant)


def against(who: str, variant: str = ".*") -> Measure:
    return lambda _, group: peer(group, who, variant).microseconds / ours(group).microseconds


def against_compiled(run: Run, group: Group) -> float:
    """PyTorch's fastest variant is known to be its best only if a compiled one ran."""
    peer(group, "torch", "(compiled|tuned).*")
    return against("torch")(run, group)


def over_teacher_forced(run: Run, group: Group) -> float:
    forced = run.works.get(group[0].work.removesuffix("ocd") + "mle", [])
    return ours(group).microseconds / ours(forced).microseconds


def layer_class(work: str) -> str | None:
    """Which of the three targets for a recurrent layer its shape falls under."""
    match = re.fullmatch(r"recurrent/\w+/h(\d+)/b(\d+)/(\w+)/(\w+)/train", work)
    if match is None:
        return None
    hidden, batch, lengths, precision = match.groups()
    largest_batch = 64 if lengths == "ragged" else 32
    fits = int(hidden) <= 384 and int(batch) <= largest_batch and precision == "bf16"
    return lengths if fits else "other"


@dataclass(frozen=True)
class Target:
    work: str
    peer: str
    family: str
    selects: Callable[[str], object]  # Whether it covers the work of that name.
    measure: Measure
    bound: float
    style: str = "{:.3g}x"
    at_most: bool = False

    @property
    def goal(self) -> str:
        return ("at most " if self.at_most else "") + self.style.format(self.bound)

    def values(self, run: Run) -> tuple[list[float], list[str]]:
        """From the worst shape to the best, and why each of the others has none."""
        values, reasons = [], []
        for work, group in run.works.items():
            if self.selects(work):
                try:
                    values.append(self.measure(run, group))
                except NotMeasuredError as reason:
                    reasons.append(str(reason))
        return sorted(values, reverse=self.at_most), reasons

    def attainment(self, value: float) -> float:
        """1 or more where the target is met."""
        return self.bound / value if self.at_most else value / self.bound

    def cells(self, run: Run) -> list[str]:
        """What was measured, and whether that meets the target."""
        values, reasons = self.values(run)
        absence = run.absences.get(self.family)
        if not values:
            why = "; ".join(filter(None, [*reasons[:1], absence])) or "no such case ran"
            return [f"not measured: {why}", "-"]
        text = self.style.format(values[0])
        if len(values) > 1:
            text += f" to {self.style.format(values[-1])} over {len(values)} shapes"
        if reasons:
            text += f"; {len(reasons)} more not measured: {reasons[0]}"
        if self.attainment(values[0]) < 1:
            return [text, "**no**"]
        return [text, "where measured" if reasons or absence else "yes"]


def named(
    work: str,
    peer: str,
    pattern: str,
    measure: Measure,
    bound: float,
    style: str = "{:.3g}x",
    *,
    at_most: bool = False,
) -> Target:
    """For the works whose names match a regular expression."""
    selects = re.compile(pattern).fullmatch
    return Target(work, peer, pattern.split("/")[0], selects, measure, bound, style, at_most)


def layers(work: str, peer: str, kind: str, variant: str, bound: float) -> Target:
    measure = against("cudnn", variant)
    return Target(work, peer, "recurrent", lambda name: layer_class(name) == kind, measure, bound)


WSJ_STEP = "Whole OCD step, `wsj`"
SMALL_TARGETS = "OCD targets, batch 32, length 200"
LARGE_LOSS = "Loss and gradient, V >= 10k"
COMPILED = "PyTorch, compiled and graphed"

TARGETS = [
    named(WSJ_STEP, COMPILED, "step/wsj/ocd", against_compiled, 5),
    named(
        WSJ_STEP, "eager PyTorch with pydrobert's loss", "step/wsj/ocd", against("pydrobert"), 20
    ),
    named(
        WSJ_STEP,
        "our teacher-forced step",
        "step/wsj/ocd",
        over_teacher_forced,
        1.1,
        "{:.3g}x its time",
        at_most=True,
    ),
    named("Sampled decoder, forward and backward", COMPILED, "decoder/wsj.*", against_compiled, 5),
    layers("Recurrent layer, ragged, H <= 384, batch <= 64", "cuDNN's fastest", "ragged", ".*", 3),
    layers(
        "Recurrent layer, equal, H <= 384, batch <= 32",
        "cuDNN persistent, fp16",
        "equal",
        PERSISTENT,
        2,
    ),
    layers("Every other recurrent shape", "cuDNN's fastest", "other", ".*", 1),
    named(SMALL_TARGETS, "pydrobert", ORACLE_BATCH, against("pydrobert"), 200, "{:.0f}x"),
    named(
        SMALL_TARGETS,
        "the clock",
        ORACLE_BATCH,
        lambda _, group: ours(group).microseconds,
        20,
        "{:.3g} us",
        at_most=True,
    ),
    named(
        "OCD targets, batch 4096, length 1000",
        "the integer pipes",
        "oracle/b4096/n1000/v30/noisy/sets",
        lambda _, group: ours(group).per_second("cells") / 1e12,
        3,
        "{:.3g} trillion cells/s",
    ),
    named(LARGE_LOSS, "a device copy", LARGE_VOCABULARY + r"/\w+", against("copy"), 0.9, "{:.0%}"),
    named(LARGE_LOSS, "eager dense KL", LARGE_VOCABULARY + "/bf16", against("torch", "eager.*"), 4),
    named("Beam search, width 16, batch 32", COMPILED, "beam/wsj", against_compiled, 10),
    named(
        "Whole OCD step on the CPU, `digits`",
        "PyTorch on the same cores",
        "cpu-step/digits/ocd",
        against("torch"),
        2,
    ),
]
