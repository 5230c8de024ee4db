"""A fit for each group of values."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from .._arrays import as_real, is_censored
from .._labels import in_order_of, label_codes, name_of
from ..likelihood import maximise_each, maximise_segments, maximise_series
from .batch_result import BatchResult
from .options import FitOptions, Request, check_options
from .sandwiches import Origin, allowance
from .scans import fit_segments, one_series

_MOST_JOINED = 20_000_000  # up to this many values, groups are copied into one compiled batch
_NO_GROUPS = "pass `groups`, or give x as a mapping or a list of arrays"

Groups = Mapping[Any, ArrayLike] | Sequence[ArrayLike]


def fit_groups(
    x: ArrayLike | Groups,
    groups: ArrayLike | None = None,
    dist: str = "qgaussian",
    **options: Unpack[FitOptions],
) -> BatchResult:
    """Fit each group of values.

    Parameters
    ----------
    x : array_like, mapping, sequence of arrays, data frame, torch.nn.Module or groupby
        Values with `groups`; or the groups themselves, such as a PyTorch module's parameters. Each
        is flattened, and may be `scipy.stats.CensoredData`. Each column of a pandas, polars
        or Arrow table is a group. A groupby is that of a pandas Series or an xarray DataArray.
    groups : array_like, optional
        A label for each value. The fits are in the order of the sorted labels. Two pandas
        Series are paired by their indexes.
    dist : {"qgaussian", "qexponential"}, default "qgaussian"
        The family.
    **options
        The keywords of `fit`, but for `axis`. With a mapping or a sequence, `weights` is one too.

    Returns
    -------
    BatchResult

    Examples
    --------
    >>> import qfit
    >>> layers = {"a": qfit.qgaussian(1.2).rvs((300, 200), rng=0), "b": [1.0, 1.0, 1.0]}
    >>> result = qfit.fit_groups(layers)
    >>> result.q.round(1), result.status.tolist()
    (array([1.2, nan]), ['ok', 'constant'])
    """
    request = check_options(dist, options)
    if isinstance(groups, str):
        raise ValueError(
            f"groups needs a label for each value; got {groups!r}. Pass a column itself, not its"
            " name, and a family as dist="
        )
    if groups is None:
        return _fit_separate(x, request)
    raw, weights = one_series(x, request.weights)  # type: ignore[arg-type]
    codes, labels = label_codes(in_order_of(x, groups, "groups"), raw.size, "groups")
    small = np.uint16 if len(labels) < 1 << 16 else codes.dtype  # NumPy sorts these by radix
    order = np.argsort(codes.astype(small), kind="stable")
    sizes = np.bincount(codes, minlength=len(labels))
    stops, weights = sizes.cumsum(), None if weights is None else weights[order]
    fits = fit_segments(raw[order], weights, stops - sizes, stops, request, order)
    return BatchResult(*fits, "group", labels)._named_as(name_of(x))


def _fit_separate(x: Any, request: Request) -> BatchResult:
    """Fit groups that come apart already: a mapping, a sequence, or a groupby."""
    settings, weights = request.settings, request.weights
    if hasattr(type(x), "named_parameters"):  # a PyTorch module
        x = dict(x.named_parameters())
    elif hasattr(type(x), "groups") and hasattr(type(x), "first"):  # pandas' or xarray's groupby
        x = dict(iter(x))
        if any(hasattr(type(part), "data_vars") for part in x.values()):
            raise ValueError("choose one variable to group, as in dataset['value'].groupby('key')")
        if any(hasattr(type(part), "columns") for part in x.values()):
            raise ValueError("choose one column of the groups, as in frame.groupby('key')['value']")
    elif hasattr(type(x), "agg") and not hasattr(type(x), "__len__"):  # polars' group_by
        raise ValueError("pass the values and the labels, as in frame['value'], frame['key']")
    elif names := _column_names(x):
        if len(set(names)) < len(names):
            raise ValueError("the table has several columns of one name; rename them")
        x = {name: x[name] for name in names}
    elif not hasattr(x, "__getitem__") or getattr(x, "ndim", None) == 0:
        raise ValueError(_NO_GROUPS)
    labels = list(x.keys()) if hasattr(x, "keys") else list(range(len(x)))
    parts = [_flat_group(x, label) for label in labels]
    sizes = np.array([len(part) for part in parts], dtype=int)
    alike = len({(type(part), getattr(part, "dtype", None)) for part in parts}) == 1
    if weights is None and alike and type(parts[0]) is np.ndarray and sizes.sum() < _MOST_JOINED:
        stops = sizes.cumsum()
        origin = Origin(np.concatenate(parts), None, stops - sizes, stops, separate=True)
        maxima = maximise_segments(np.asarray(origin.values), stops - sizes, stops, settings)
    else:
        each = [None if weights is None else np.ravel(weights[key]) for key in labels]  # type: ignore[index]
        pairs = zip(parts, each, strict=True)
        fits = [partial(maximise_series, part, settings, own) for part, own in pairs]
        maxima, origin = maximise_each(settings, fits), None
    return BatchResult(maxima, allowance(request.cov_type, origin, None), "group", labels)


def _column_names(x: object) -> list[Hashable]:
    """Return the names in an Arrow, polars or pandas table, and none for anything else."""
    if hasattr(x, "column_names"):
        return list(x.column_names)
    return list(getattr(x, "columns", ()))


def _flat_group(x: Mapping[Hashable, Any], label: Hashable) -> np.ndarray:
    values = x[label]
    if is_censored(values):
        return values
    values = as_real(values, f"group {label!r}")
    if not values.ndim and not isinstance(x, Mapping):
        raise ValueError(_NO_GROUPS)
    return values.ravel()
