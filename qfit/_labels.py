"""Users' labels of groups and clusters, as integer codes."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ._kernels.aliases import IntArray

if TYPE_CHECKING:
    import pandas as pd

Beside = TypeVar("Beside")


def in_order_of(x: object, beside: Beside, name: str) -> Beside:
    """Pair two pandas objects by their indexes, as pandas does; leave anything else as it is."""
    rows, own = getattr(x, "index", None), getattr(beside, "index", None)
    if rows is None or own is None or callable(rows) or callable(own) or rows.equals(own):
        return beside
    if not own.is_unique or not rows.isin(own).all():
        raise ValueError(
            f"the index of {name} does not have each of the values' labels once: align the two, or"
            f" pass {name}.to_numpy() to pair them by position"
        )
    return beside.reindex(rows)  # type: ignore[attr-defined]


def name_of(x: object) -> str | None:
    """Return the name of a series from pandas, polars or xarray. A Dask array's is only a key."""
    name = getattr(x, "name", None)
    return None if name is None or type(x).__module__.startswith("dask.array") else as_name(name)


def as_name(label: object) -> str | None:
    """Return a label as text, unless it is a mere position."""
    if isinstance(label, tuple) and any(isinstance(part, str) for part in label):
        return ", ".join(map(str, label))
    return label if isinstance(label, str) and label else None


def as_times(index: "pd.Index") -> "pd.Index":
    """Return Arrow's or Python's dates and durations as pandas' own; leave any other index."""
    import pandas as pd

    if index.dtype.kind in "Mm":
        return pd.DatetimeIndex(index) if index.dtype.kind == "M" else pd.TimedeltaIndex(index)
    return pd.to_datetime(index, utc=True) if index.inferred_type in ("date", "datetime") else index


def label_codes(labels: ArrayLike | None, size: int, name: str) -> tuple[IntArray, "pd.Index"]:
    """Return an integer code for each of `size` labels, and the distinct labels in order."""
    import pandas as pd

    column = as_column(labels)
    if column.shape != (size,):
        raise ValueError(
            f"{name} must have one label for each of {size} values; got {column.shape}"
        )
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder("="))  # pandas cannot hash the other order
    codes, distinct = pd.factorize(column, sort=True)
    if size and codes.min() < 0:
        raise ValueError(f"{name} has missing labels: give those values a group, or remove them")
    return codes, distinct


def as_column(labels: ArrayLike | None) -> "np.ndarray | pd.Series | pd.Index":
    """Keep labels apart, and missing ones missing, where NumPy's conversion would not."""
    import pandas as pd

    if isinstance(labels, pd.Series | pd.Index):
        return labels
    if isinstance(labels, np.ma.MaskedArray) and np.ma.is_masked(labels):
        return np.array(labels.tolist(), object)
    # NumPy gives the nulls of an Arrow dictionary a category.
    if (to_list := getattr(labels, "to_pylist", None)) and getattr(labels, "null_count", False):
        return np.array(to_list(), object)
    column = np.asarray(labels)
    if isinstance(labels, list | tuple) and column.dtype.kind in "Uf":
        # Beside text, NaN would become "nan" and 1 "1"; beside a float, a long integer is rounded.
        mixed = len(set(map(type, labels))) > 1
        return np.array(labels, object) if mixed else column
    return column
