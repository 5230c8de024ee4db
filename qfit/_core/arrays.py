"""Users' input as arrays that the kernels accept, and their labels as integer codes.

A kernel is compiled once for each combination of its arguments' types. So every form of input, from
a list to a masked array or a tensor, becomes C-contiguous, read-only float64 on its way there.
`elementwise` does that for a function that broadcasts, and `broadcasts` gives such a function its
type.
"""

from __future__ import annotations

from collections.abc import Callable, KeysView, Sequence, ValuesView
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Protocol, TypeGuard, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._runtime import pd
from . import FloatArray, IntArray, Kernel, Operand
from .checks import whole_number
from .threads import CHUNK, map_chunks

if TYPE_CHECKING:
    from scipy.stats import CensoredData
    from xarray import DataArray

RealArray = NDArray[np.floating | np.integer | np.bool_]
Values = FloatArray | np.float64
"""What a function that broadcasts returns: an array, or one number if it was given no array."""
_Entropy = int | np.integer | Sequence[int] | NDArray[np.integer] | np.random.SeedSequence
Seed = _Entropy | np.random.BitGenerator | np.random.Generator | np.random.RandomState | None
"""An `rng` argument: whatever `numpy.random.default_rng` takes."""
_Scalar = float | np.number | Literal["qgaussian", "qexponential", "upper", "lower"] | None
"""An argument that does not make the result an array: one number, or an option."""

Entry = TypeVar("Entry", bound=np.generic)
Beside = TypeVar("Beside")
Arguments = ParamSpec("Arguments")
One = TypeVar("One", covariant=True)
Many = TypeVar("Many", covariant=True)

FLOAT = np.dtype(np.float64)


class Broadcasting(Protocol[Arguments, One, Many]):
    """The type of a function that returns `One` for scalars, and `Many` if it is given an array."""

    @overload
    def __call__(self, *args: _Scalar, **kwds: _Scalar) -> One: ...
    @overload
    def __call__(self, *args: Arguments.args, **kwds: Arguments.kwargs) -> Many: ...


Elementwise = Broadcasting[Arguments, np.float64, FloatArray]


def broadcasts(function: Callable[Arguments, Values]) -> Elementwise[Arguments]:
    """Tell type checkers that scalars give a float. The function itself is returned."""
    return function  # type: ignore[return-value]


def as_real(values: ArrayLike, name: str) -> RealArray:
    """View `values` as an array of real numbers, in their own dtype and with their mask, if any.

    Time differences become seconds.
    """
    if hasattr(values, "detach"):  # A PyTorch tensor may be of a type that NumPy lacks.
        tensor = values.detach().cpu()
        values = tensor.float() if tensor.element_size() < 4 else tensor
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
        if array.dtype.kind == "O":
            if isinstance(values, KeysView | ValuesView):  # NumPy takes these as one item.
                return as_real([*values], name)
            if hasattr(values, "isna"):  # The NA of pandas has no float value.
                array = np.where(values.isna(), np.nan, array)
            return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    # The types of ml_dtypes. A dtype's name takes microseconds to make, so its size goes first.
    if array.itemsize <= 2 and array.dtype.name.startswith(("bfloat16", "float8")):
        return array.astype(np.float32)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}; convert it first")
    if array.ndim == 2 and hasattr(values, "get_columns"):  # Polars casts dates to floats.
        for column in values.get_columns():
            as_real(column[:1], f"column {column.name!r} of {name}")
    return array


@overload
def as_float(values: ArrayLike, name: str) -> FloatArray: ...
@overload
def as_float(values: ArrayLike, name: str, dtype: DTypeLike) -> NDArray[np.floating]: ...
def as_float(values: ArrayLike, name: str, dtype: DTypeLike = np.float64) -> NDArray[np.floating]:
    """Return `values` as an aligned C-contiguous array, copied only if need be.

    Masked and missing entries become NaN. The result may be the caller's own memory: never write
    to it.
    """
    array = as_real(values, name)
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(dtype), np.nan)
    floats = np.asarray(array, dtype=dtype, order="C")
    return floats if floats.flags.aligned else floats.copy()


def as_float32_holds(values: ArrayLike) -> FloatArray:
    """Return users' numbers, such as -999.9, as they stand in data that was once float32."""
    with np.errstate(over="ignore"):
        narrow = np.asarray(values, np.float32)
    return np.where(np.isinf(narrow), values, narrow.astype(float))


def is_plain(values: object) -> TypeGuard[FloatArray]:
    """Tell whether `values` can go to a kernel as it is: writable, contiguous float64."""
    return type(values) is np.ndarray and values.dtype is FLOAT and values.flags.carray


def is_censored(x: object) -> bool:
    return type(x).__name__ == "CensoredData"  # `isinstance` would import scipy.stats.


def censored_parts(data: CensoredData) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the exact values, the left- and the right-censored ones, and the intervals.

    SciPy's `CensoredData` has no public way to read them.
    """
    return data._uncensored, data._left, data._right, data._interval


def read_only(array: NDArray[Entry]) -> NDArray[Entry]:
    """Return a read-only view, so that one compiled kernel serves writable arrays as well."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_axis(axis: int, ndim: int) -> int:
    """Return `axis` as an int. For an int out of range, NumPy's `AxisError` is left to arise."""
    return axis if type(axis) is int else whole_number(axis, "axis", least=-ndim)


def as_rows(array: NDArray[Entry], axis: int) -> NDArray[Entry]:
    """Return a read-only C-contiguous matrix whose rows run along `axis`."""
    if array.ndim == 0 or axis not in (-1, array.ndim - 1):
        array = np.moveaxis(array, axis, -1)
    shape = array.shape
    rows = array.size // shape[-1] if shape[-1] else int(np.prod(shape[:-1]))
    return read_only(np.ascontiguousarray(array).reshape(rows, shape[-1]))


def elementwise(
    kernel: Kernel, *options: Operand, chunk: int = CHUNK, **operands: ArrayLike
) -> Values:
    """Broadcast `operands` and run ``kernel(out, *options, *operands)`` over them on the pool.

    The kernel gets flat arrays. After the first, an operand that holds one value arrives as a
    float, so that work which depends on it alone is done once; `jit.at` reads both kinds.
    """
    arrays: list[Any] = list(operands.values())
    if type(first := arrays[0]) is np.ndarray and first.ndim == 1 and len(first) <= chunk:
        # Broadcasting costs more than a short call's arithmetic, so operands that match skip it.
        for i, array in enumerate(arrays):
            if type(array) is np.ndarray and array.dtype is FLOAT and array.shape == first.shape:
                arrays[i] = array.ravel()
                arrays[i].setflags(False)  # A keyword costs twice as much.
            elif type(array) is not float:
                break
        else:
            out = np.empty(len(first))
            kernel(out, *options, *arrays)
            return out
    arrays = [
        value if type(value) is float else as_float(value, name) for name, value in operands.items()
    ]
    arrays[0] = np.asarray(arrays[0])
    shapes = {array.shape for array in arrays if type(array) is not float and array.ndim}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    for i, array in enumerate(arrays):
        if type(array) is float:
            continue
        if i and array.size == 1:
            arrays[i] = array.item()
        else:
            arrays[i] = (array if array.shape == shape else np.broadcast_to(array, shape)).ravel()
            arrays[i].setflags(write=False)
    out = np.empty(arrays[0].size)
    if out.size <= chunk:
        kernel(out, *options, *arrays)
    else:

        def run(part: slice) -> None:
            kernel(out[part], *options, *(a if type(a) is float else a[part] for a in arrays))

        map_chunks(run, out.size, chunk)
    return out.reshape(shape)[()]


def in_order_of(x: object, beside: Beside, name: str, axis: int | None = 0) -> Beside:
    """Pair pandas or xarray objects by their labels, as they do; leave anything else as it is.

    If one is a series and the other a table, the series runs along the table's `axis`.
    """
    if type(beside) is np.ndarray:
        return beside
    if is_xarray(x) and is_xarray(beside):
        # An entry that `beside` lacks becomes NaN, which every caller refuses.
        return beside.reindex_like(x).broadcast_like(x).transpose(..., *x.dims)  # type: ignore[return-value]
    if getattr(x, "ndim", 0) == getattr(beside, "ndim", 0) == 2:
        axis, columns, own = 0, index_of(x, 1), index_of(beside, 1)
        # Columns that have quite other names, such as "weight_a" for "a", go by position.
        alike = columns is not None and own is not None and len(columns) == len(own)
        if alike and columns.isin(own).any():  # type: ignore[union-attr]
            beside = at_labels(columns, beside, name, 1)
    return at_labels(index_of(x, axis), beside, name, axis)


def at_labels(labels: pd.Index | None, beside: Any, name: str, axis: int | None = 0) -> Any:
    """Return the entries of `beside` that have these labels, if there are any on both sides."""
    if labels is None or (own := index_of(beside, axis)) is None or labels.equals(own):
        return beside
    if not own.is_unique or not labels.isin(own).all():
        raise ValueError(
            f"the index of {name} does not have each of the values' labels once: align the two, or"
            f" pass {name}.to_numpy() to pair them by position"
        )
    axis = (axis or 0) % beside.ndim
    if is_xarray(beside):
        return beside.isel({beside.dims[axis]: own.get_indexer(labels)})
    return beside.reindex(labels, axis=axis)


def name_of(x: object) -> str | None:
    """Return the name of a series from pandas, polars or xarray. A Dask array's is only a key."""
    name = getattr(x, "name", None)
    return None if name is None or type(x).__module__.startswith("dask.array") else as_name(name)


def as_name(label: object) -> str | None:
    """Return a label as text, unless it is a mere position."""
    if isinstance(label, tuple) and any(isinstance(part, str) for part in label):
        return ", ".join(map(str, label))
    return label if isinstance(label, str) and label else None


def as_times(index: pd.Index) -> pd.Index:
    """Return Arrow's or Python's dates and durations as pandas' own; leave any other index."""
    if hasattr(index, "calendar"):  # A climate model's dates have no place in pandas' calendar.
        return pd.to_timedelta(index.asi8 - index.asi8.min(), "us")
    if index.dtype.kind in "Mm":
        return pd.DatetimeIndex(index) if index.dtype.kind == "M" else pd.TimedeltaIndex(index)
    return pd.to_datetime(index, utc=True) if index.inferred_type in ("date", "datetime") else index


def label_codes(labels: ArrayLike | None, size: int, name: str) -> tuple[IntArray, pd.Index]:
    """Return an integer code for each of `size` labels, and the distinct labels in order."""
    column = as_column(labels)
    if column.shape != (size,):
        raise ValueError(
            f"{name} must have one label for each of {size} values; got {column.shape}"
        )
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        # Pandas cannot hash values in the other byte order.
        column = column.astype(column.dtype.newbyteorder("="))
    codes, distinct = pd.factorize(column, sort=True)
    if size and codes.min() < 0:
        raise ValueError(f"{name} has missing labels: give those values a group, or remove them")
    return codes, distinct


def as_column(labels: ArrayLike | None) -> np.ndarray | pd.Series | pd.Index:
    """Keep labels apart, and missing ones missing, where NumPy's conversion would not."""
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


def is_xarray(x: object) -> TypeGuard[DataArray]:
    return hasattr(type(x), "get_index") and hasattr(x, "ndim")  # A Dataset has no `ndim`.


def index_of(x: object, axis: int | None = None) -> pd.Index | None:
    """Return the labels along `axis`; without it, a pandas object's rows' or a 1-D DataArray's."""
    if is_xarray(x):
        chosen = x.ndim == 1 or (x.ndim and axis is not None)
        return x.indexes.get(x.dims[(axis or 0) % x.ndim]) if chosen else None
    index = getattr(x, "index", None)
    # The index of a Dask series holds no labels yet. The first tests spare the import of pandas.
    if index is None or callable(index) or not isinstance(index, pd.Index):
        return None
    return x.axes[-1] if axis in (1, -1) else index  # type: ignore[attr-defined]
