"""Detection of sweep points that use different parts of their input data."""

from collections.abc import Mapping

from wsnsim.errors import format_list
from wsnsim.results.result import DATA_COUNTS


class DataMismatchWarning(UserWarning):
    """The points of a sweep differ in `rows_skipped` or `sensors_without_reading`."""


def describe_data_mismatch(counts_by_point: Mapping[str, Mapping[str, int]]) -> str | None:
    """Return a warning's text if the `DATA_COUNTS` differ between points, or else None.

    `counts_by_point` maps the description of each point to its `Readings.summary_counts`.
    """
    differences = []
    for name in DATA_COUNTS:
        first_points: dict[int, str] = {}
        for point, counts in counts_by_point.items():
            first_points.setdefault(counts[name], point)
        if len(first_points) > 1:
            examples = [f"{count:,} (at {point})" for count, point in first_points.items()]
            differences.append(f"{name} is {format_list(examples, max_items=4)}")
    if not differences:
        return None
    return (
        f"the points do not use the same data: {'; '.join(differences)}. "
        "Differences between their results may come from the data, not from the varied keys"
    )
