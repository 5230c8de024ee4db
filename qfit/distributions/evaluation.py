"""The route from a public method's arguments to a kernel."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import as_float, elementwise, read_only
from .._kernels import univariate
from .._threads import CHUNK, map_chunks
from . import moments
from .draws import as_shape, chunk_seeds

_NUMBERS = frozenset({float, int, np.float64, np.int64})
_FLOAT = np.dtype(np.float64)


def as_parameter(value: Any, name: str) -> Any:
    """Return `value` as a float, or as an array if it has dimensions."""
    if type(value) in _NUMBERS:
        return float(value)
    array = as_float(value, name)
    return array if array.ndim else float(array)


def as_parameters(q: Any, loc: Any, scale: Any) -> tuple[Any, Any, Any]:
    if type(q) in _NUMBERS and type(loc) in _NUMBERS and type(scale) in _NUMBERS:
        return float(q), float(loc), float(scale)
    return as_parameter(q, "q"), as_parameter(loc, "loc"), as_parameter(scale, "scale")


def evaluate(
    kernel: Callable[..., None], first: Any, second: Any, x: Any, q: Any, loc: Any, scale: Any
) -> Any:
    """Run ``kernel(out, first, second, x, q, loc, scale)``, broadcasting the last four."""
    # Broadcasting costs more than a short call's arithmetic, so scalar parameters skip it.
    if type(q) in _NUMBERS and type(loc) in _NUMBERS and type(scale) in _NUMBERS:
        scalar = type(x) in _NUMBERS
        if scalar or (type(x) is np.ndarray and x.ndim == 1 and x.dtype is _FLOAT):
            values = np.array((x,), _FLOAT) if scalar else x.ravel()
            if values.size <= CHUNK:
                values.setflags(False)
                out = np.empty(values.size)
                kernel(out, first, second, values, float(q), float(loc), float(scale))
                return out[0] if scalar else out
    return elementwise(kernel, first, second, x=x, q=q, loc=loc, scale=scale)


def sample(p: int, q: Any, loc: Any, scale: Any, size: Any, generator: Any) -> Any:
    """Return draws of the given size, or else of the parameters' common shape."""
    q, loc, scale = as_parameters(q, loc, scale)
    scalars = type(q) is type(loc) is type(scale) is float
    valid = (q < p + 1) & (scale >= 0.0)
    if not (valid if scalars else np.all(valid)):
        raise ValueError(f"Domain error: q must be below {p + 1}, and scale must not be negative")
    parameters = moments.shape(p, q), loc, scale
    shape = () if size is None else as_shape(size)
    if not scalars:
        own = np.broadcast(*parameters).shape
        shape, parameters = _fit_to_size(own, own if size is None else shape, parameters)
    out = np.empty(math.prod(shape))
    if out.size <= CHUNK:
        univariate.fill_draws(out, p, generator.random(4), *parameters)
    else:
        seeds = chunk_seeds(generator, out.size, CHUNK)

        def run(part: slice) -> None:
            local = (a if type(a) is float else a[part] for a in parameters)
            univariate.fill_draws(out[part], p, seeds[part.start // CHUNK], *local)

        map_chunks(run, out.size)
    return out if len(shape) == 1 else out.reshape(shape) if shape else out[0]


def _fit_to_size(own: tuple[int, ...], shape: tuple[int, ...], parameters: Any) -> Any:
    """Return the sample's shape and flat parameters. As in SciPy, leading 1s may be dropped."""
    padded = (1,) * (len(own) - len(shape)) + shape
    if any(a not in (1, b) for a, b in zip(own[::-1], padded[::-1], strict=False)):
        raise ValueError(f"size {shape} does not match the parameters' broadcast shape {own}")
    return shape, [
        a if type(a) is float else read_only(np.broadcast_to(a, padded).ravel()) for a in parameters
    ]
