"""The Markdown tables of a run's results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from results import CHECK, CPU_PREFIX, Group, Groups, Result, Run, best, ours_of
from targets import TARGETS

MISSING = "-"
PASSES = ("forward", "train")
CELLS = ("lstm", "gru")
PEERS = ("torch", "pydrobert")


def time_of(result: Result | None) -> str:
    if result is None:
        return MISSING
    return f"{result.microseconds:.{1 if result.microseconds < 100 else 0}f}"


def speedup(ours: Result | None, peer: Result | None, style: str) -> str:
    return style.format(peer.microseconds / ours.microseconds) if ours and peer else MISSING


def table(title: str, note: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows."""
    body = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    if not body:
        return ""
    lines = [header, ["---"] * len(header), *body]
    return f"## {title}\n\n{note}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def pair_passes(groups: Groups) -> dict[str, list[Group]]:
    """For each shape, its forward cases and its training cases."""
    return {
        " ".join(work[:-1]): [groups.get((*work[:-1], name), []) for name in PASSES]
        for work in groups
    }


def fastest(group: Group, who: str) -> list[str]:
    """The variant and its time."""
    result = best(group, who)
    if result is None:
        return [MISSING, MISSING]
    return [
        result.variant + ("" if result.fields["calls_per_graph"] else ",eager"),
        time_of(result),
    ]


def variants_of(groups: Groups, who: str) -> list[str]:
    return sorted({one.variant for group in groups.values() for one in group if one.who == who})


def target_table(run: Run) -> str:
    return table(
        "Targets",
        "Each ratio is to a peer timed in this run, at its best. Over several shapes, the worst "
        "one decides.",
        ["work", "peer", "target", "measured", "met"],
        ([one.work, one.peer, one.goal, *one.cells(run)] for one in TARGETS),
    )


def peer_table(run: Run) -> str:
    def cells(group: Group, peer: Result) -> list[str]:
        error = f"{peer.fields['error']:.0e}"
        if peer.variant == CHECK:
            return [peer.implementation, MISSING, MISSING, MISSING, error]
        ours = ours_of(group)
        ratio = speedup(ours, peer, "{:.2f}x")
        return [peer.implementation, time_of(peer), time_of(ours), ratio, error]

    return table(
        "Beside PyTorch",
        "The ratio is the peer's time over ours. Its relative error shows that it does our work.",
        ["work", "peer", "its time", "ours", "ratio", "its error"],
        (
            [work, *cells(group, peer)]
            for work, group in run.works.items()
            for peer in group
            if peer.who in PEERS and not peer.trouble
        ),
    )


def model_table(run: Run) -> str:
    timed = {
        work: [one for one in group if one.who == "ocd" and not one.trouble]
        for work, group in run.works.items()
        if group[0].family.removeprefix(CPU_PREFIX) in ("step", "decoder", "beam")
    }
    strategies = sorted({one.variant for group in timed.values() for one in group})
    return table(
        "Steps, the decoder and beam search",
        "Our strategies.",
        ["work", *strategies],
        (
            [work, *(time_of(best(group, "ocd", one)) for one in strategies)]
            for work, group in timed.items()
            if group
        ),
    )


def recurrent_table(groups: Groups) -> str:
    strategies = variants_of(groups, "ocd")

    def cells(group: Group) -> list[str]:
        ours = [time_of(best(group, "ocd", strategy)) for strategy in strategies]
        ratio = speedup(best(group, "ocd", "automatic"), best(group, "cudnn"), "{:.2f}x")
        return [*ours, *fastest(group, "cudnn"), ratio]

    return table(
        "Bidirectional recurrent layer",
        "`forward` is inference, and `train` is forward and backward. The ratio is cuDNN's best "
        "time over that of our automatic strategy. L2 is not flushed.",
        ["layer", *strategies, "cuDNN's best", "its time", "ratio"],
        ([" ".join(shape), *cells(group)] for shape, group in groups.items()),
    )


def sweep_table(groups: Groups) -> str:
    sizes = sorted(variants_of(groups, "blocks"), key=int)

    def cell(group: Group, size: str) -> str:
        result = best(group, "blocks", size)
        is_fastest = result is not None and result is best(group, "blocks")
        return f"**{time_of(result)}**" if is_fastest else time_of(result)

    return table(
        "Blocks that share a layer's weights",
        "Forward / train, with the best of each in bold.",
        ["layer", *sizes],
        (
            [shape, *(" / ".join(cell(group, size) for group in passes) for size in sizes)]
            for shape, passes in pair_passes(groups).items()
        ),
    )


def choice_table(run: Run) -> str:
    """A swept shape may begin with its strategy. Otherwise that is `cluster`."""
    choices: dict[tuple[str, ...], list[tuple[str, Result]]] = defaultdict(list)
    for shape, group in run.groups("sweep").items():
        strategy, layer = ("cluster", shape) if shape[0] in CELLS else (shape[0], shape[1:])
        choices[layer] += [(f"{strategy}, {one.variant} blocks", one) for one in group]
    unswept = run.groups("recurrent")
    for layer, group in unswept.items():
        choices[layer] += [(one.variant, one) for one in group if one.who == "ocd"]

    def cells(layer: tuple[str, ...]) -> list[str]:
        name, winner = min(choices[layer], key=lambda choice: choice[1].microseconds)
        automatic = best(unswept.get(layer, []), "ocd", "automatic")
        return [name, time_of(winner), time_of(automatic), speedup(winner, automatic, "{:.2f}x")]

    rows = [[" ".join(layer), *cells(layer)] for layer in choices if choices[layer]]
    title, note = "The best strategy and tile", "The gain is over the automatic choice."
    return table(title, note, ["layer", "best", "its time", "automatic", "gain"], rows)


def oracle_table(groups: Groups) -> str:
    return table(
        "Oracle",
        "`row_by_row` is the one-row update, launched once for each prefix. L2 is not flushed.",
        ["pairs", "strategy", "time", "time a row", "billion cells/s"],
        (
            [
                " ".join(work),
                one.variant,
                time_of(one),
                f"{one.microseconds / one.fields['rows']:.3f}",
                f"{one.per_second('cells') / 1e9:.1f}",
            ]
            for work, group in groups.items()
            for one in group
            if one.who == "ocd"
        ),
    )


def loss_cells(group: Group) -> list[str]:
    copy = best(group, "copy")
    cells = ["warm" if group[0].fields.get("l2_warm") else "cold", time_of(copy)]
    cells.append(f"{copy.per_second('bytes') / 1e12:.2f}" if copy else MISSING)
    for strategy in ("resident", "general"):
        ours = best(group, "ocd", strategy)
        cells += [time_of(ours), speedup(ours, copy, "{:.0%}")]
    return cells


def loss_table(groups: Groups) -> str:
    return table(
        "Loss and gradient",
        "A share is the rate over that of a device copy of the logits.",
        ["logits", "L2", "copy", "TB/s", "resident", "share", "general", "share"],
        ([" ".join(work), *loss_cells(group)] for work, group in groups.items()),
    )


def trouble_table(results: list[Result]) -> str:
    """Counts the cases that gave no time, so that no peer drops out unseen."""
    counts = Counter(one.trouble for one in results)
    examples = {one.trouble: one.name for one in reversed(results)}
    return table(
        "Cases with no time",
        "Every other case was checked before it was timed.",
        ["reason", "cases", "first"],
        ([reason, str(counts[reason]), f"`{examples[reason]}`"] for reason in sorted(counts)),
    )


def heading(run: Run) -> str:
    devices = " and ".join(run.devices) or "no device"
    text = f"# Benchmarks on {devices}\n\nMedian times in microseconds."
    for version in {one.fields.get("cudnn_version") for one in run.results} - {None}:
        text += f" cuDNN version {version:.0f}."
    return text


def report(run: Run, plots: Sequence[str]) -> str:
    sections = [
        heading(run),
        target_table(run),
        *(f"![{name}]({name})" for name in plots),
        peer_table(run),
        model_table(run),
        recurrent_table(run.groups("recurrent")),
        choice_table(run),
        sweep_table(run.groups("sweep")),
        oracle_table(run.groups("oracle")),
        loss_table(run.groups("loss")),
        trouble_table([result for result in run.results if result.trouble]),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
