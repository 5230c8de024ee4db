"""A univariate distribution with its parameters fixed."""

from typing import Any

from numpy.typing import ArrayLike

from ..conventions import beta_from_scale
from . import moments
from .draws import Seeded, choose_generator
from .evaluation import as_parameters, sample
from .scipy_private import rv_continuous_frozen


def _bind(q: ArrayLike, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> tuple[Any, Any, Any]:
    return as_parameters(q, loc, scale)


class Frozen(Seeded, rv_continuous_frozen):
    """A q-Gaussian or q-exponential with fixed parameters; the methods are its family's.

    Attributes
    ----------
    q, loc, scale : float or ndarray
    beta : float or ndarray
        The coefficient in exp_q(-beta (x - loc)^2) or exp_q(-beta (x - loc)).
    """

    def __init__(self, dist: Any, *args: Any, **kwds: Any) -> None:
        # SciPy builds a new family here, which is slow, only to give it its own random state.
        self.dist, self.args, self.kwds = dist, args, kwds
        self.q, self.loc, self.scale = _bind(*args, **kwds)
        self._generator = dist.random_state

    def __repr__(self) -> str:
        return f"{self.dist.name}(q={self.q!r}, loc={self.loc!r}, scale={self.scale!r})"

    @property
    def a(self) -> Any:
        return moments.standard_support(self.dist.power, self.q)[0]

    @property
    def b(self) -> Any:
        return moments.standard_support(self.dist.power, self.q)[1]

    @property
    def beta(self) -> Any:
        return beta_from_scale(self.scale, self.q, self.dist.name)

    def logpdf(self, x: ArrayLike) -> Any:
        return self.dist.logpdf(x, self.q, self.loc, self.scale)

    def pdf(self, x: ArrayLike) -> Any:
        return self.dist.pdf(x, self.q, self.loc, self.scale)

    def cdf(self, x: ArrayLike) -> Any:
        return self.dist.cdf(x, self.q, self.loc, self.scale)

    def sf(self, x: ArrayLike) -> Any:
        return self.dist.sf(x, self.q, self.loc, self.scale)

    def logpdf_grad(self, x: ArrayLike) -> Any:
        return self.dist.logpdf_grad(x, self.q, self.loc, self.scale)

    def rvs(self, size: Any = None, random_state: Any = None, *, rng: Any = None) -> Any:
        generator = choose_generator(self, random_state, rng)
        return sample(self.dist.power, self.q, self.loc, self.scale, size, generator)

    def tsallis_entropy(self, *, order: ArrayLike | None = None) -> Any:
        return self.dist.tsallis_entropy(self.q, self.loc, self.scale, order=order)

    def expected_shortfall(self, alpha: ArrayLike, *, tail: str = "upper") -> Any:
        return self.dist.expected_shortfall(alpha, self.q, self.loc, self.scale, tail=tail)
