"""From users' `size`, `rng` and `random_state` to shapes and generators."""

import operator
from typing import Any

import numpy as np
from numpy.random import Generator

from .scipy_private import check_random_state


class Seeded:
    """Holds the generator from which `rvs` draws unless its call names another."""

    @property
    def random_state(self) -> Any:
        return self._generator

    @random_state.setter
    def random_state(self, seed: Any) -> None:
        self._generator = check_random_state(seed)


def as_shape(size: Any) -> tuple[int, ...]:
    """Return `size` as a tuple of lengths."""
    try:
        shape = (size,) if type(size) is int else tuple(map(operator.index, np.atleast_1d(size)))
    except TypeError:
        raise ValueError(f"size must be an integer or a tuple of them; got {size!r}") from None
    if shape and min(shape) < 0:
        raise ValueError(f"size must not be negative; got {size!r}")
    return shape


def choose_generator(owner: Any, random_state: Any, rng: Any) -> Any:
    """Return the generator that a call of `rvs` names, or else that of the distribution `owner`."""
    if rng is None:
        if random_state is None:
            return owner.random_state
        return random_state if type(random_state) is Generator else check_random_state(random_state)
    if random_state is not None:
        raise ValueError("pass either rng or random_state, not both")
    return rng if type(rng) is Generator else np.random.default_rng(rng)
