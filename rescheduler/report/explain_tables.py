"""An explanation for the terminal."""

from collections.abc import Iterator
from itertools import groupby

from rich.table import Table

from rescheduler.cluster.records.telemetry import byte_rate
from rescheduler.planner import (
    HIGHER_IS_BETTER,
    Appraisal,
    Explanation,
    NodeLoad,
    RecordedMove,
)
from rescheduler.report.terminal import console, printable, table

_MODES = {
    "approve": "The mode is approve, so the Move will wait for `rescheduler approve`.",
    "observe": "The mode is observe, so the service only logs this.",
}


def print_explanation(explanation: Explanation) -> None:
    """Prints the verdict on each pod and the Moves, and for a single pod its decision matrix."""
    out = console()
    for part in (_pod_parts if explanation.pod else _group_parts)(explanation):
        if isinstance(part, str):
            # Unbroken, so that a name or a command can be copied.
            out.print(printable(part), soft_wrap=True)
        else:
            out.print(part)


def _group_parts(explanation: Explanation) -> Iterator[str | Table]:
    gone = " is gone" if explanation.verdict == "gone" else ""
    yield f"{explanation.subject}{gone}: {explanation.reason}."
    yield from (f"It stays misplaced: {each.reason}." for each in explanation.broken)
    if state := explanation.node_state:
        yield f"Now: {_load(state.before)}."
        if state.after != state.before:
            yield f"After the next cycle: {_load(state.after)}."
        yield from (f"{each}." for each in explanation.hot_spells)
        if state.closed:
            yield f"No pod may go to it: it {state.closed}."
        for move in state.arriving:
            yield f"{move.pod} comes from {move.origin}: it {move.reason}."
    yield from _verdicts(explanation)
    if moves := explanation.moves:
        rows = (
            (m.name, m.phase, m.finished_at or m.created_at or "", m.origin, m.target, m.message)
            for m in moves
        )
        yield from ("", table(("Move", "Phase", "At", "From", "To", "Message"), rows))
    if explanation.pods:
        yield from ("", f"For one pod's scores: rescheduler explain {explanation.pods[0].pod}")


def _load(load: NodeLoad) -> str:
    text = f"CPU {load.cpu:.0%} and memory {load.memory:.0%} requested, pods {load.pods}"
    if load.memory_use is None:
        return text
    return f"{text}; CPU {load.peak_use:.0%} and memory {load.memory_use:.0%} in use at the peak"


def _verdicts(explanation: Explanation) -> Iterator[str]:
    """Lists the pods under their reasons, those that move first."""
    pods = sorted(explanation.pods, key=lambda each: (each.code or "", each.reason))
    for (code, reason), alike in groupby(pods, lambda each: (each.code, each.reason)):
        yield from ("", f"Stays ({code}): {reason}." if code else f"Moves: {reason}.")
        for each in alike:
            line = f"  {each.pod}"
            if each.node and not explanation.node:
                line += f" on {each.node}"
            if each.best:
                verb = "would gain" if code else "gains"
                line += f" {verb} {each.gain:.2f} on {each.best} (price {each.threshold:.3g})"
            yield line


def _pod_parts(explanation: Explanation) -> Iterator[str | Table]:
    if planned := explanation.planned:
        route = f"from {planned.origin} to {planned.target} by {planned.method}"
        yield f"{explanation.pod} moves {route} in the next cycle: {explanation.reason}."
        if planned.mode in _MODES:
            yield _MODES[planned.mode]
    elif explanation.verdict == "gone":
        yield f"{explanation.pod} is gone: {explanation.reason}."
    else:
        place = f" on {explanation.node}" if explanation.node else ""
        yield f"{explanation.pod} stays{place} ({explanation.code}): {explanation.reason}."
    yield from (f"Its node {each}." for each in explanation.hot_spells)
    for move in explanation.moves:
        yield ""
        yield from _move(move)
    if appraisal := explanation.appraisal:
        yield from ("", *_gain(appraisal, grouped=bool(planned and planned.grouped)))
        yield from (
            "",
            f"Decision matrix for {explanation.workload}, of tenant {explanation.tenant}:",
        )
        yield _matrix(appraisal)
        if appraisal.barred:
            yield from ("", _infeasible_nodes(appraisal))


def _move(move: RecordedMove) -> Iterator[str]:
    when = move.finished_at or move.created_at
    message = f": {move.message}" if move.message else ""
    yield f"Move {move.name}, {move.phase}{f' at {when}' if when else ''}{message}"
    yield f"  Pod {move.pod} from {move.origin} to {move.target} by {move.method}"
    yield f"  Why: it {move.reason or 'has no recorded reason'}, for a gain of {move.gain:.2f}"
    if move.replacement:
        landed = f" on {move.landed_on}" if move.landed_on else ""
        yield f"  Replacement: {move.replacement}{landed}"
    if traffic := move.traffic:
        measured = "not yet" if traffic.measured_gain is None else byte_rate(traffic.measured_gain)
        predicted = byte_rate(traffic.predicted_gain)
        yield f"  Off the network: {predicted} predicted, {measured} measured"
    if move.phase == "Proposed":
        yield f"  To let it run: rescheduler approve {move.name}"


def _gain(appraisal: Appraisal, grouped: bool) -> Iterator[str]:
    if appraisal.gain is None:
        yield "No other node can take it."
        return
    pays = appraisal.gain > appraisal.threshold
    yield (
        f"A move to {appraisal.best} gains {appraisal.gain:.2f}, which is "
        f"{'above' if pays else 'not above'} its price of {appraisal.threshold:.3g}."
        + (" It pays together with other moves." if grouped and not pays else "")
    )
    terms = [(name, gain) for name, gain in appraisal.gains.items() if round(gain, 2)]
    if terms := sorted(terms, key=lambda term: -abs(term[1])):
        yield "By term: " + ", ".join(f"{name} {gain:+.2f}" for name, gain in terms)


def _matrix(appraisal: Appraisal) -> Table:
    own, *others = nodes = appraisal.alternatives
    rows = [
        (
            key,
            "higher" if key in HIGHER_IS_BETTER else "lower",
            f"{weight:.3f}",
            *(f"{node.criteria[key]:.3f}" for node in nodes),
        )
        for key, weight in appraisal.weights.items()
    ]
    # For a pod with no peers, closeness stands alone.
    has_traffic = any(node.traffic_score or node.score != node.closeness for node in nodes)
    share = appraisal.traffic_weight if has_traffic else 0.0
    rows += [
        ("Closeness", "higher", f"{1 - share:.3f}", *(f"{n.closeness:.3f}" for n in nodes)),
        ("Traffic score", "higher", f"{share:.3f}", *(str(n.traffic_score) for n in nodes)),
        ("Score", "higher", "", *(f"{node.score:.3f}" for node in nodes)),
        ("Gain", "higher", "", "", *(f"{node.gain:.2f}" for node in others)),
    ]
    names = (f">{own.node} (now)", *(f">{node.node}" for node in others))
    made = table(("", "Better", ">Weight", *names), rows)
    made.rows[len(appraisal.weights) - 1].end_section = True
    return made


def _infeasible_nodes(appraisal: Appraisal) -> Table:
    rows = (
        (each.code, each.count, ", ".join(each.examples), each.reason) for each in appraisal.barred
    )
    return table(("Ruled out", ">Nodes", "For example", "Each one"), rows)
