"""Mobility traces of BonnMotion, ns-2 and Cooja, as waypoints between which a node moves linearly."""

import math
import re
import reprlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsnsim.errors import InputError
from wsnsim.readers.cells import parse_bounded_number
from wsnsim.readers.text import read_text

MAX_MAGNITUDE = 1e12
"""The limit on the absolute value of a time, coordinate or speed."""
MAX_WAYPOINTS = 5_000_000
"""The limit on the waypoints of a file, or on the commands of an ns-2 file."""

_NS2_COMMAND = re.compile(
    r'(?:\$ns_?\s+at\s+(?P<time>\S+)\s+"\s*)?\\?\$node_\((?P<node>[^)]*)\)\s+'
    r'(?:set\s+(?P<axis>[XYZ])_\s+(?P<value>[^\s";]+)|setdest\s+(?P<x>\S+)\s+(?P<y>\S+)\s+(?P<speed>[^\s";]+))'
    r'\s*(?(time)")\s*(?:;\s*(?:#.*)?)?'
)
_NS2_IGNORED = re.compile(r'(?:\$ns_?\s+at\s+\S+\s+"\s*)?\\?\$god_\s|set\s+god_\s')
_UNKNOWN_START = (0, math.nan, math.nan, 0)
_parse_number = partial(parse_bounded_number, low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)


class Waypoints(NamedTuple):
    ids: np.ndarray
    """In ascending order."""
    offsets: np.ndarray
    """The waypoints of node `i` are `offsets[i]:offsets[i + 1]`. Each node has at least one."""
    times_s: np.ndarray
    """Non-decreasing within a node. Two waypoints with the same time are a jump."""
    points: np.ndarray
    """Shape (waypoints, 2), or (waypoints, 3) if any z is not 0."""


def read_waypoints(path: Path) -> Waypoints:
    """Return the waypoints of the trace at `path`, whose format is detected from its first data line."""
    text, trace = read_text(path), _Trace()
    _, first_line = next(_iter_data_lines(text), (0, ""))
    passes: list[Callable[[str], None]]
    if first_line.startswith(("$", "set ")):
        passes = [trace.add_ns2_position, trace.add_ns2_move]  # Initial positions may come last.
    elif re.match(r"\s*#\s*3D\b", text):
        passes = [partial(trace.add_bonnmotion_node, "t x y z")]
    elif len(first_line.split()) == 4:
        passes = [trace.add_cooja_waypoint]
    else:
        passes = [partial(trace.add_bonnmotion_node, "t x y")]
    for add_line in passes:
        for line_number, line in _iter_data_lines(text):
            try:
                add_line(line)
            except ValueError as error:
                raise InputError(f"{path}:{line_number}: {error}") from None
    if not (ids := sorted(trace.tracks)):
        raise InputError(f"{path}: the mobility trace has no waypoints")
    rows = np.concatenate([trace.tracks[node] for node in ids]).reshape(-1, 4)
    offsets = np.cumsum([0, *(len(trace.tracks[node]) // 4 for node in ids)])
    return Waypoints(np.array(ids), offsets, rows[:, 0].copy(), rows[:, 1 : 4 if rows[:, 3].any() else 3].copy())


def _iter_data_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number and the content of the lines of `text` that are neither blank nor comments."""
    for line_number, match in enumerate(re.finditer(r"^.*$", text, re.MULTILINE), 1):
        if (line := match[0].strip()) and not line.startswith("#"):
            yield line_number, line


class _Trace:
    """Collects waypoints line by line. An invalid line raises ValueError."""

    def __init__(self) -> None:
        self.tracks: dict[int, array[float]] = defaultdict(lambda: array("d"))
        """The waypoints of each node, flattened as time, x, y, z."""
        self._waypoint_count = 0

    def add_bonnmotion_node(self, layout: str, line: str) -> None:
        """Add the next node, whose waypoints are the groups of `layout` in `line`."""
        node, field_count = len(self.tracks), len(layout.split())
        fields = line.split(maxsplit=field_count * (MAX_WAYPOINTS + 1))
        self._count_waypoints(len(fields) // field_count)
        if len(fields) % field_count:
            hint = "" if node else "; Cooja has `index t x y`, and ns-2 has `$node_(0) set X_ ...`"
            raise ValueError(f"has {len(fields):,} fields, but BonnMotion has groups of `{layout}`{hint}")
        for waypoint in batched(fields, field_count, strict=True):
            self._add_waypoint(node, *waypoint)

    def add_cooja_waypoint(self, line: str) -> None:
        """Add the waypoint in `line`."""
        self._count_waypoints(1)
        if len(fields := line.split()) != 4:
            raise ValueError(f"has {len(fields):,} fields, but Cooja has the 4 fields `index t x y`")
        self._add_waypoint(_parse_node(fields[0]), *fields[1:])

    def add_ns2_position(self, line: str) -> None:
        """Check the syntax of `line`, and apply it if it sets an initial coordinate."""
        if _NS2_IGNORED.match(line):
            return
        self._count_waypoints(1)
        if not (match := _NS2_COMMAND.fullmatch(line)):
            expected = '`$node_(N) set X_ VALUE` or `$ns_ at T "$node_(N) setdest X Y SPEED"`'
            raise ValueError(f"expected the ns-2 command {expected}, not {reprlib.repr(line)}")
        if match["axis"] and not match["time"]:
            track = self.tracks.setdefault(_parse_node(match["node"]), array("d", _UNKNOWN_START))
            track[1 + "XYZ".index(match["axis"])] = _parse_number(f"{match['axis']}_", match["value"])

    def add_ns2_move(self, line: str) -> None:
        """Add the departure and the arrival of a `setdest` or a scheduled `set` in `line`."""
        if not (match := _NS2_COMMAND.fullmatch(line)):
            return
        track = self.tracks.get(node := _parse_node(match["node"]), array("d", _UNKNOWN_START))
        if missing := [name for name, value in zip("XY", track[1:3], strict=True) if math.isnan(value)]:
            raise ValueError(f"node {node} has no initial position: add `$node_({node}) set {missing[0]}_ ...`")
        if match["axis"] and not match["time"]:
            return
        time_s = _parse_number("the time", match["time"] or "0", low=0)
        _check_time_order(node, track[-8:][0], time_s)
        origin = _interrupt_move(track, time_s)
        target, duration_s = origin.copy(), 0.0
        if axis := match["axis"]:
            target["XYZ".index(axis)] = _parse_number(f"{axis}_", match["value"])
        else:
            destination = [_parse_number("x", match["x"]), _parse_number("y", match["y"]), origin[2]]
            if speed := _parse_number("the speed", match["speed"], low=0):
                target, duration_s = destination, math.dist(origin, destination) / speed
        track.extend((time_s, *origin, time_s + duration_s, *target))

    def _add_waypoint(self, node: int, time: str, x: str, y: str, z: str = "0") -> None:
        time_s = _parse_number("the time", time, low=0)
        if track := self.tracks[node]:
            _check_time_order(node, track[-4], time_s)
        track.extend((time_s, _parse_number("x", x), _parse_number("y", y), _parse_number("z", z)))

    def _count_waypoints(self, added_count: int) -> None:
        self._waypoint_count += added_count
        if self._waypoint_count > MAX_WAYPOINTS:
            raise ValueError(f"the trace exceeds the limit of {MAX_WAYPOINTS:,} waypoints")


def _parse_node(text: str) -> int:
    if not (text.isdecimal() and len(text) <= 9):
        raise ValueError(f"the node index is {reprlib.repr(text)}, not an integer from 0 to 999999999")
    return int(text)


def _check_time_order(node: int, previous_s: float, time_s: float) -> None:
    if time_s < previous_s:
        raise ValueError(f"the time of node {node} runs backwards, from {previous_s} to {time_s} s")


def _interrupt_move(track: array[float], time_s: float) -> list[float]:
    """Return the position on `track` at `time_s`, and remove a later arrival."""
    arrival_s, *position = track[-4:]
    if time_s >= arrival_s:
        return position
    departure_s, *origin = track[-8:-4]
    del track[-4:]
    progress = (time_s - departure_s) / (arrival_s - departure_s)
    return [start + progress * (end - start) for start, end in zip(origin, position, strict=True)]
