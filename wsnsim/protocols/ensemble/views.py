"""Resolution of named views to their columns and sensors."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from wsnsim.data.objects.source import ObjectDataset
from wsnsim.errors import InputError, format_list, format_suggestion
from wsnsim.protocols.ensemble.settings import EnsembleSettings, View


def assign_views(
    settings: EnsembleSettings, dataset: ObjectDataset, ids: Sequence[Any]
) -> list[tuple[str | None, np.ndarray, int | None]]:
    """Return the view name, column indices and PCA component count of each sensor in `ids`."""
    default_pca = dict(zip(map(str, ids), cycle(settings.pca or [None])))
    if not settings.views:
        columns = np.arange(dataset.features.shape[1])
        return [(None, columns, pca) for pca in default_pca.values()]
    assigned = {}
    for name, members in _assign_members(settings.views, list(default_pca)).items():
        view, key = settings.views[name], f"protocol.views.{name}.columns"
        columns = np.unique(np.concatenate([_parse_range(c, dataset, key) for c in view.columns]))
        for id_, pca in zip(members, cycle(view.pca or [None])):
            assigned[id_] = name, columns, pca or default_pca[id_]
    return [assigned[id_] for id_ in default_pca]


def _assign_members(views: dict[str, View], ids: list[str]) -> dict[str, list[str]]:
    """Return the sensors of each of the `views`. Unlisted `ids` are divided among the others."""
    unassigned = dict.fromkeys(ids)
    members = {name: list(map(str, view.sensors)) for name, view in views.items() if view.sensors}
    for name, sensors in members.items():
        for id_ in sensors:
            if id_ not in unassigned:
                reason = "is listed twice" if id_ in ids else "is not in the network"
                raise InputError(f"sensor {id_} {reason}", f"protocol.views.{name}.sensors")
            del unassigned[id_]
    names = sorted(views.keys() - members.keys())
    if unassigned and not names:
        raise InputError(f"the sensors {format_list(unassigned)} have no view", "protocol.views")
    if len(unassigned) < len(names):
        raise InputError(
            f"only {len(unassigned)} of the sensors are left for the views {format_list(names)}", "protocol.views"
        )
    groups = np.array_split(list(unassigned), len(names)) if names else []
    return members | {name: group.tolist() for name, group in zip(names, groups, strict=True)}


def _parse_range(item: int | str, dataset: ObjectDataset, key: str) -> np.ndarray:
    """Return the column indices of `item`, a column or `first..last`. Errors name `key`."""
    is_single = isinstance(item, int) or item in dataset.feature_names
    ends = [_find_column(end.strip(), dataset, key) for end in str(item).split("..", 0 if is_single else 1)]
    if ends[0] > ends[-1]:
        raise InputError(f"the range {item} starts after its end", key)
    return np.arange(ends[0], ends[-1] + 1)


def _find_column(column: str, dataset: ObjectDataset, key: str) -> int:
    """Return the index of `column`, a name or a number from 1. Errors name `key`."""
    names, width = dataset.feature_names, dataset.features.shape[1]
    if column in names:
        return names.index(column)
    if column.isdecimal() and 1 <= int(column) <= width:
        return int(column) - 1
    is_name = names and not column.isdecimal()
    hint = format_suggestion(column, names) if is_name else f"they are numbered 1 to {width:,}"
    raise InputError(f"there is no feature '{column}'; {hint}", key)
