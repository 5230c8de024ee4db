"""Columns that name the rows: groups, clusters, and the index of a time series."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .reading import Column, Table
from .reading.table import PANDAS_INDEX


def index_column(table: Table, name: str | None) -> Column | None:
    """Return the column of that name, or else the dates in a pandas index or first column."""
    if name:
        return table.one(name)
    for column in [c for c in table.columns if c.unused == PANDAS_INDEX] + table.columns[:1]:
        if column.unused and _as_dates(column.labels()) is not None:
            return column
    return None


def read_labels(column: Column, dates: bool = False) -> NDArray[Any]:
    """Return the cells as numbers, or with `dates` as times, if they all are; else as text."""
    labels = column.labels()
    if dates and (times := _as_dates(labels)) is not None:
        return times
    if labels.dtype.kind == "O":
        labels = np.array(["" if v is None or v != v else str(v) for v in labels], dtype=object)
        for dtype in (np.int64, float):  # so that 2 comes before 10
            try:
                converted = labels.astype(dtype)
            except (ValueError, OverflowError):
                continue
            if np.unique(converted).size == len(set(labels)):
                return converted
    return labels


def _as_dates(labels: NDArray[Any]) -> NDArray[Any] | None:
    """Recognise ISO dates, which no convention can confuse; keep other dates as they are typed."""
    if labels.dtype.kind == "M":
        return labels
    if labels.dtype.kind not in "OU" or not labels.size:
        return None
    first = str(labels[0])
    if first[:4].isdecimal() and first[4:5] == "-" and not re.search(r":.*[-+Z]", first):
        with suppress(ValueError):
            return labels.astype(str).astype("datetime64")
    return labels if re.search(r"\d\W.*\W\d", first) else None
