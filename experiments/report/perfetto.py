"""One step of a model in Chrome's trace format, which Perfetto opens: a process a stage, and a track a queue."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from hbdlab.emulator.events import Span, StepTraced

PERFETTO_NAME = "step.perfetto.json"
_TRACKS = {"gpu": "passes", "onward": "sends onward", "back": "sends back", "dp": "DP exchanges"}
"""Perfetto puts a track's number after its name, where it must not read as that of a GPU or a stage."""
_TICKS_A_US = 8
"""The format counts in microseconds, as floats. Eighths add up exactly, so no slice seems to outlast its parent."""
_MOST_NAMED_NODES = 4


class _TraceSlice(NamedTuple):
    """Its times are in ticks."""

    began: int
    ended: int
    span: Span


def perfetto_text(step: StepTraced) -> str:
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in trace_events(step))
    return f'{{"displayTimeUnit":"ms","traceEvents":[\n{lines}\n]}}\n'


def trace_events(step: StepTraced) -> Iterator[dict[str, Any]]:
    queues: dict[tuple[int, str], list[Span]] = defaultdict(list)
    for span in step.spans:
        queues[span.stage, span.queue].append(span)
    inside: dict[int, list[Span]] = defaultdict(list)
    for part in step.parts:
        inside[part.stage].append(part)
    whose = f"{step.job}: " if step.job else ""
    for stage, nodes in enumerate(step.stages):
        # Perfetto keeps 0 for the kernel's idle task, and takes a track with its process's number for the main one.
        process = {"pid": stage + 1}
        more = f" and {len(nodes) - _MOST_NAMED_NODES:,} more" if len(nodes) > _MOST_NAMED_NODES else ""
        name = f"{whose}stage {stage:0{len(str(len(step.stages) - 1))}} ({' '.join(nodes[:_MOST_NAMED_NODES])}{more})"
        yield _metadata("process_name", process, name=name)
        yield _metadata("process_sort_index", process, sort_index=stage)
        for number, (queue, words) in enumerate(_TRACKS.items()):
            if spans := queues.get((stage, queue)):
                track = process | {"tid": len(step.stages) + 1 + len(_TRACKS) * stage + number}
                yield _metadata("thread_name", track, name=words)
                slices = _nested(spans, inside[stage]) if queue == "gpu" else _in_order(spans)
                yield from (_complete_event(each) | track for each in slices)


def _metadata(what: str, owner: dict[str, int], **args: object) -> dict[str, Any]:
    return {"ph": "M", "name": what, **owner, "args": args}


def _complete_event(each: _TraceSlice) -> dict[str, Any]:
    span = each.span
    times = {"ts": each.began / _TICKS_A_US, "dur": (each.ended - each.began) / _TICKS_A_US}
    busy = {"args": {"busy_share": span.busy}} if span.busy != 1 else {}
    return {"ph": "X", "name": span.name, "cat": span.kind} | times | busy


def _ticks(seconds: float) -> int:
    return round(seconds * 1e6 * _TICKS_A_US)


def _in_order(spans: list[Span]) -> list[_TraceSlice]:
    """Without those that took no time."""
    slices = [_TraceSlice(_ticks(span.began), _ticks(span.ended), span) for span in spans]
    return sorted(each for each in slices if each.ended > each.began)


def _nested(spans: list[Span], parts: list[Span]) -> list[_TraceSlice]:
    """Passes, their layers, and what those are made of. Each comes before those inside it."""
    passes = []
    for _, row in groupby(_in_order(spans), lambda each: each.span.name):
        pieces = list(row)  # a pass that was traced layer by layer has one for each
        passes.append(pieces[0]._replace(ended=pieces[-1].ended))
    layers = _within(passes, [part for part in parts if part.kind == "layer"])
    works = _within(layers, [part for part in parts if part.kind != "layer"])
    return sorted([*passes, *layers, *works], key=lambda each: each.began)


def _within(parents: list[_TraceSlice], spans: list[Span]) -> list[_TraceSlice]:
    """Each is cut to the parent that holds its middle, since rounding may have left it a tick longer."""
    starts = [parent.began for parent in parents]
    children = []
    for child in _in_order(spans):
        if at := bisect_right(starts, (child.began + child.ended) / 2):
            parent = parents[at - 1]
            children.append(child._replace(began=max(child.began, parent.began), ended=min(child.ended, parent.ended)))
    return [child for child in children if child.ended > child.began]
