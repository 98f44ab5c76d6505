"""The workflow's graph: a box for each call of a task, also inside subworkflows. grandalf places boxes and edges."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from caper_like.wdl.call_graph import awaited_by
from caper_like.wdl.interface import CallSummary

MOST_BOXES = 300
BOX_HEIGHT = 40
_BETWEEN_ROWS, _BETWEEN_COLUMNS, _LETTER, _PADDING = 10, 44, 7.3, 22
_NARROWEST = len("1,000 done, 9,000 skipped") - 5

Needs = tuple[tuple[str, tuple[str, ...]], ...]
"""Each call with those that it waits for, by their full names."""
Point = tuple[int, int]
"""A column, and the height of the middle."""


class Box(NamedTuple):
    call: str
    x: int
    y: int
    width: int


class Diagram(NamedTuple):
    boxes: list[Box]
    edges: list[str]
    """As SVG paths."""
    width: int
    height: int


def drawing_of(calls: Sequence[CallSummary]) -> Diagram | None:
    if not 0 < sum(not call.is_workflow for call in calls) <= MOST_BOXES:
        return None
    needs = _needs_of(calls)
    return _lay_out(needs) if needs else None


def _needs_of(calls: Sequence[CallSummary]) -> Needs:
    """A subworkflow's tasks wait for all that it waits for, and whatever waits for it waits for them all."""
    by_key = {call.key or call.name: call for call in calls}
    awaited = awaited_by(calls)
    tasks_in: dict[str, list[str]] = defaultdict(list)
    tasks = [key for key, call in by_key.items() if not call.is_workflow]
    for task in tasks:
        for key in _with_those_around(task):
            tasks_in[key].append(task)

    @functools.cache
    def direct(task: str) -> frozenset[str]:
        needed = (each for key in _with_those_around(task) for each in awaited.get(key, ()))
        return frozenset(other for key in needed for other in tasks_in[key])

    @functools.cache
    def all_before(task: str) -> frozenset[str]:
        return direct(task).union(*map(all_before, direct(task)))

    def nearest_before(task: str) -> tuple[str, ...]:
        """An edge that a longer path already implies would only be clutter."""
        return tuple(sorted(direct(task).difference(*map(all_before, direct(task)))))

    return tuple((task, nearest_before(task)) for task in tasks)


def _with_those_around(key: str) -> list[str]:
    steps = key.split(".")
    return [".".join(steps[:length]) for length in range(2, len(steps) + 1)]


@functools.lru_cache(maxsize=16)
def _lay_out(needs: Needs) -> Diagram:
    places, routes, height = _place(needs)
    spans = _column_spans(places)
    boxes = []
    for name, (column, middle) in places.items():
        left, right = spans[column]
        boxes.append(Box(name, left, middle - BOX_HEIGHT // 2, right - left))
    width = spans[-1][1] + 1
    return Diagram(boxes, [_path(route, spans) for route in routes], width, height)


def _place(needs: Needs) -> tuple[dict[str, Point], list[list[Point]], int]:
    """The place of each call, the route of each edge, and the whole height.

    grandalf draws downwards, so its layers become our columns, and its x our y.
    """
    from grandalf.graphs import Edge, Graph, Vertex
    from grandalf.layouts import SugiyamaLayout, VertexViewer

    vertices = {name: Vertex(name) for name, _ in needs}
    for vertex in vertices.values():
        vertex.view = VertexViewer(w=BOX_HEIGHT, h=1)
    edges = [Edge(vertices[other], vertices[name]) for name, others in needs for other in others]
    places: dict[Any, Point] = {}
    routes = []
    height = 0
    for component in Graph(list(vertices.values()), edges).C:
        layout = SugiyamaLayout(component)
        layout.xspace, layout.dw = _BETWEEN_ROWS, 2
        layout.init_all(inverted_edges=[])
        layout.draw(3)
        found = {each: (column, each.view.xy[0]) for column, layer in enumerate(layout.layers) for each in layer}
        shift = height + BOX_HEIGHT / 2 + 1 - min(y for _, y in found.values())
        places |= {each: (column, round(y + shift)) for each, (column, y) in found.items()}
        height = max(y for _, y in places.values()) + BOX_HEIGHT // 2 + _BETWEEN_ROWS
        for edge in component.sE:
            stops = layout.ctrls[edge].values() if edge in layout.ctrls else edge.v
            routes.append(sorted(places[each] for each in stops))
    return {name: places[vertex] for name, vertex in vertices.items()}, routes, height


def _column_spans(places: dict[str, Point]) -> list[tuple[int, int]]:
    """The left and right edge of each column, which is as wide as its longest name."""
    letters: dict[int, int] = defaultdict(lambda: _NARROWEST)
    for name, (column, _) in places.items():
        letters[column] = max(letters[column], len(name.partition(".")[2]))
    spans = []
    left = 1
    for column in range(len(letters)):
        right = left + round(_LETTER * letters[column]) + _PADDING
        spans.append((left, right))
        left = right + _BETWEEN_COLUMNS
    return spans


def _path(route: list[Point], spans: list[tuple[int, int]]) -> str:
    """It bends only between columns, and crosses a column in the lane that the layout has kept free for it."""
    path = f"M{spans[route[0][0]][1]} {route[0][1]}"
    for (column, before), (following, after) in pairwise(route):
        left, right = spans[column][1], spans[following][0]
        path += f" H{left} C{(left + right) // 2} {before} {(left + right) // 2} {after} {right} {after}"
    return path
