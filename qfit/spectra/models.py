"""The models of spectra: of momentum, of plasmas, plain q-curves, a background and users' own.

Most are a weight in x times a bracket (1 + ...)^-n, and give the constants that make the compiled
curve of `curve_kernels` their own. The guides to momentum spectra and to kappa distributions cite
the source of each form.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._core import FloatArray
from .._core.checks import finite, positive
from .._core.math_kernels import SMALLEST_NORMAL
from .._runtime import special
from .curve_kernels import ACROSS, AMPLITUDE, LOC, SCALE, SLOTS, Amplitude, Form, Q, blast_wave
from .layout import POSITIVE, Component, gauss_rule
from .search_kernels import Axis

Terms = tuple[FloatArray | float, ...]

_ANY_Q = 10.0  # This is the ceiling of q for a curve that need not have an integral.
_KINETIC = 2.5  # The ratio (kappa - 3/2) / (kappa + 1) is 1 - 5 (q - 1) / 2.
_KAPPA_CEILING = 1 + 1 / _KINETIC

# This double-exponential rule for (0, inf) is good to 1e-9 for a power times exp(-v).
_AT, _SPACING = np.linspace(-3.5, 4.5, 65, retstep=True)
_NODES = np.exp(_AT - np.exp(-_AT))
_WEIGHTS = _SPACING * _NODES * (1 + np.exp(-_AT)) * np.exp(-_NODES)


def _ratio(top: FloatArray, bottom: FloatArray) -> FloatArray:
    """Return a moment, which is infinite once its denominator has reached 0."""
    return top / np.maximum(bottom, 0.0)


def _moment(k: FloatArray, mass: FloatArray, degree: int, order: int) -> FloatArray:
    """Return the integral of mT^degree pT^order (1 + k e)^(-1/k) over e = mT - m.

    The variable of integration is D = log(1 + k e) / k, in which a power-law tail and a cut-off
    alike decay exponentially.
    """
    k, growth = k[..., None], np.maximum(k, 0.0)[..., None]
    decline = 1 - k - growth * (degree + order)
    decay = _NODES / decline
    # Energies are over exp(growth D), which the weights make up, so that none overflows.
    energy = decay * special.exprel(-np.abs(k) * decay)
    rest = mass[..., None] * np.exp(-growth * decay)
    terms = (energy + rest) ** degree * np.sqrt(energy * (energy + 2 * rest)) ** order
    return np.where(decline[..., 0] <= 0, math.inf, terms @ _WEIGHTS / decline[..., 0])


class _Momentum(Component):
    """A spectrum of transverse momentum."""

    slots: Mapping[str, int] = {"q": Q, "T": SCALE, "dndy": AMPLITUDE}
    labels = ("$p_T$", "$d^2N / dy\\,dp_T$")
    quantity = "the yield d²N/dy dpT"
    mean_name = "mean pT"
    invariant = True

    def __init__(self, mass: float) -> None:
        self.mass = finite(mass, "mass")
        super().__init__(mass=self.mass)
        if self.mass < 0:
            raise ValueError(f"mass must be 0 or more, in the unit of pT; got {mass}")

    def mean(self, *params: FloatArray) -> FloatArray:
        q, temperature, _ = params
        tilt = 1 + self.form.escort * (q - 1)
        k, degree = (q - 1) / tilt, 2 if self.form.square else 1
        width = temperature / tilt + k * self.form.rest
        total, first = (_moment(k, self.mass / width, degree, order) for order in (0, 1))
        return np.where(first == math.inf, math.inf, width * first / total)


class LevyTsallis(_Momentum):
    """The Lévy-Tsallis spectrum of transverse momentum, with the parameters q, T and dndy.

    Parameters
    ----------
    mass : float
        The particle's, in the unit of pT.

    Notes
    -----
    With mT = sqrt(pT² + m²) and n = 1 / (q - 1), which is above 2, the curve is::

        d²N/dy dpT = dndy pT (n-1)(n-2) / (nT (nT + (n-2) m)) [1 + (mT - m)/(nT)]^-n

    Examples
    --------
    >>> from qfit.spectra import LevyTsallis
    >>> LevyTsallis(mass=0.938)([0.5, 1.0], n=5, T=0.2, dndy=0.17).round(4)
    array([0.1484, 0.0885])
    """

    title, source = "Lévy-Tsallis", "CMS Collaboration 2012"

    def __init__(self, mass: float) -> None:
        super().__init__(mass)
        self.form = Form(1.5, amplitude=Amplitude.AREA, constant=self.mass, linear=1.0)

    def terms(self, x: FloatArray) -> Terms:
        if not self.mass:
            return x, x
        # This form of mT - m keeps its digits at low pT.
        square = x * x
        return x, square / (np.sqrt(square + self.mass**2) + self.mass)


class CleymansWorku(_Momentum):
    """Cleymans and Worku's spectrum of transverse momentum, with the parameters q, T and dndy.

    Parameters
    ----------
    mass : float
        The particle's, in the unit of pT.

    Notes
    -----
    The curve d²N/dy dpT has the integral dndy, and for q < 3/2 is proportional to::

        pT mT [1 + (q-1) mT/T]^(-q/(q-1))

    Examples
    --------
    >>> from qfit.spectra import CleymansWorku
    >>> CleymansWorku(mass=0.14)([0.5, 1.0], q=1.15, T=0.07, dndy=1.5).round(3)
    array([1.336, 0.235])
    """

    title, source = "Cleymans-Worku", "Cleymans 2011"

    def __init__(self, mass: float) -> None:
        super().__init__(mass)
        m = self.mass
        self.form = Form(
            1.5, 0.5, Amplitude.AREA, escort=1.0, rest=m, constant=m * m, linear=2 * m, square=1.0
        )

    def terms(self, x: FloatArray) -> Terms:
        transverse_mass = np.sqrt(x * x + self.mass**2)
        return x * transverse_mass, transverse_mass


class BlastWave(_Momentum):
    """The Tsallis blast wave, with the parameters q, T, beta and dndy.

    Parameters
    ----------
    mass : float
        The particle's, in the unit of pT.
    profile : float or "fit", default 1
        The power of the radius r with which the flow grows. "fit" makes it a parameter.

    Notes
    -----
    With rho = artanh(beta r^profile), the curve d²N/dy dpT has the integral dndy, and for q < 4/3
    is proportional to::

        pT mT ∫0..1 r dr ∫ dphi ∫ cosh(y) dy exp_q(-(mT cosh y cosh rho - pT sinh rho cos phi) / T)

    beta is the velocity at the surface. `estimate` knows "mean_beta", 2 beta / (2 + profile). The
    quadrature takes more nodes until they make no difference.

    Examples
    --------
    >>> from qfit.spectra import BlastWave
    >>> BlastWave(mass=0.938)([0.5, 2.0], q=1.06, T=0.115, beta=0.7, dndy=3).round(3)
    array([1.904, 0.523])
    """

    title, source = "Tsallis blast wave", "Tang 2008"
    form = Form(4 / 3, 0.5, Amplitude.AREA, power=0)
    integrates = True

    def __init__(self, mass: float, profile: float | Literal["fit"] = 1.0) -> None:
        super().__init__(mass)
        self.slots, self.profile = {"q": Q, "T": SCALE, "beta": SLOTS}, 1.0
        if profile == "fit":
            self.slots["profile"], self.functions = SLOTS, {"mean_beta": _mean_beta}
        else:
            self.profile = positive(profile, "profile")
            self.conversions = {"mean_beta": ("beta", partial(np.multiply, 2 / (2 + self.profile)))}
        self.slots["dndy"], self.options["profile"] = AMPLITUDE, profile

    def axis(self, name: str) -> Axis:
        if name == "beta":  # At 0 itself, the curve has no slope in it.
            return Axis(-1.0, 1.0, low=0.01, high=0.999, least=0.0, most=1.0)
        return POSITIVE if name == "profile" else super().axis(name)

    def start(self, x: FloatArray, y: FloatArray) -> Mapping[str, float]:
        energy = np.average(np.hypot(x, self.mass) - self.mass, weights=np.abs(y) + SMALLEST_NORMAL)
        return {"q": 1.08, "T": float(energy) / 5, "beta": 0.6, "profile": 1.0}

    def shape(self, x: FloatArray, order: int) -> Callable[..., FloatArray]:
        shape = lru_cache(8)(partial(self._shape, x, order))  # The yield only scales it.
        return lambda *params: params[-1] * shape(*params[:-1])

    def _shape(
        self, x: FloatArray, order: int, q: float, T: float, beta: float, profile: float = 0.0
    ) -> FloatArray:
        """Over all momenta, a ring holds cosh(rho) times as many particles as it would at rest.

        The rule is in artanh(beta r), so that rings crowd at a fast surface, where rho soars.
        """
        nodes, weights = (each.ravel() for each in gauss_rule(5 * order // 2, 1))
        surface = min(max(beta, 0.01), 0.999)  # The change of variable must be finite at 0 and 1.
        linear = np.tanh(math.atanh(surface) * nodes)
        speeds = beta * (linear / surface) ** (profile or self.profile)
        shares = linear * (1 - linear * linear) * weights
        k, width = q - 1, T + (q - 1) * self.mass
        at_rest = 4 * math.pi * width**3 * _moment(np.array(k), np.array(self.mass / width), 1, 1)
        shares /= at_rest * (shares @ (1 - speeds**2) ** -0.5)
        return blast_wave(x.copy(), self.mass, k, width, speeds, shares)

    def mean(self, *params: FloatArray) -> FloatArray:
        """Return the mean pT, by the trapezoidal rule in log pT. Its tail is a geometric series."""
        return np.vectorize(partial(_blast_mean, self), otypes=[float])(*params[:-1])


def _mean_beta(*params: FloatArray) -> FloatArray:
    _, _, beta, profile, _ = params
    return 2 * beta / (2 + profile)


@lru_cache(256)  # A joint fit asks again when it moves the other parameters.
def _blast_mean(model: BlastWave, q: float, T: float, *flow: float) -> float:
    if not q < 1.25:
        return math.inf if q >= 1.25 else math.nan
    logs, step = np.linspace(-4, 11, 61, retstep=True)
    width = T + max(q - 1, 0) * model.mass  # A heavy tail keeps the curve wide as T goes to 0.
    pt = np.exp(logs) * math.sqrt(width * (width + model.mass)) if width > 0 else math.nan * logs
    terms = pt**2 * model.shape(pt, 4)(q, T, *flow, 1.0)
    rest = terms[-1] / np.expm1(step * (1 / (q - 1) - 4)) if q > 1 else 0.0
    return float(step * (terms.sum() + rest))


class KappaFlux(Component):
    """The differential flux of a kappa distribution, with the parameters q, T and flux.

    Parameters
    ----------
    energy_flux : bool, default False
        Whether y is the energy flux E j(E). The parameters and integrals are still those of j(E).

    Notes
    -----
    With kappa = 1 / (q - 1) - 1, which is above 3/2, and E0 = (kappa - 3/2) T, the curve j(E) has
    the integral flux, and is proportional to::

        E (1 + E/E0)^-(kappa+1)

    T is the kinetic temperature, in the unit of E.

    Examples
    --------
    >>> from qfit.spectra import KappaFlux
    >>> KappaFlux()([1.0, 10.0], kappa=3.5, T=1, flux=100).round(3)
    array([35.281,  0.689])
    """

    title, source = "kappa flux", "Pierrard 2010"
    law_at_one = "Maxwell"
    slots = {"q": Q, "T": SCALE, "flux": AMPLITUDE}
    form = Form(_KAPPA_CEILING, amplitude=Amplitude.AREA, kinetic=_KINETIC, linear=1.0)
    index = "kappa"
    mean_name = "flux-weighted energy"
    functions = {"E0": lambda q, T, flux: _ratio(T * _KINETIC * (_KAPPA_CEILING - q), q - 1)}
    conversions = {"mean_energy": ("T", partial(np.multiply, 1.5))}

    def __init__(self, energy_flux: bool = False) -> None:
        super().__init__(energy_flux=bool(energy_flux))
        self.quantity = "the energy flux E j(E)" if energy_flux else "the particle flux j(E)"
        self.labels = "energy", "differential energy flux" if energy_flux else "differential flux"

    def response(self, x: FloatArray) -> FloatArray | None:
        return x if self.options["energy_flux"] else None

    def terms(self, x: FloatArray) -> Terms:
        return x, x

    def mean(self, *params: FloatArray) -> FloatArray:
        q, temperature, _ = params
        return _ratio(2 * temperature * _KINETIC * (_KAPPA_CEILING - q), 4 - 3 * q)


class BiKappa(Component):
    """A drifting bi-kappa distribution of velocities: q, T_parallel, T_perp, drift and density.

    Its x is ``(v_parallel, v_perp)`` or ``(v_parallel, v_perp_1, v_perp_2)``, or an array with
    those columns. Either way the curve is the density in three dimensions.

    Parameters
    ----------
    mass : float, default 1
        The particle's. Temperatures are in the unit of mass times velocity squared.
    energy_flux : bool, default False
        Whether y is the energy flux v⁴ f(v) / 2, per unit of energy and of solid angle.

    Notes
    -----
    With kappa = 1 / (q - 1) - 1 and θ² = (2 kappa - 3) T / (kappa m) on each axis, f(v) has the
    integral density, and is proportional to::

        [1 + ((v∥ - drift)²/θ∥² + v⊥²/θ⊥²)/kappa]^-(kappa+1)

    Examples
    --------
    >>> from qfit.spectra import BiKappa
    >>> BiKappa()(([0.0], [0.0]), q=1, T_parallel=1, T_perp=1, drift=0, density=1).round(4)
    array([0.0635])
    """

    title, source = "bi-kappa", "Pierrard 2010"
    law_at_one = "Maxwell"
    slots = {"q": Q, "T_parallel": SCALE, "T_perp": ACROSS, "drift": LOC, "density": AMPLITUDE}
    least_x = -math.inf
    index = "kappa"
    velocities = True
    functions = {
        "T": lambda q, parallel, perp, drift, density: (parallel + 2 * perp) / 3,
        "anisotropy": lambda q, parallel, perp, drift, density: perp / parallel,
    }

    def __init__(self, mass: float = 1.0, energy_flux: bool = False) -> None:
        self.mass = positive(mass, "mass")
        super().__init__(mass=self.mass, energy_flux=bool(energy_flux))
        self.quantity = "the energy flux v⁴ f(v) / 2" if energy_flux else "the density f(v)"
        self.labels = "v", f"{'energy flux' if energy_flux else 'f(v)'}, averaged over each slice"
        self.form = Form(
            _KAPPA_CEILING, 0.0, Amplitude.VOLUME, 2, factor=self.mass / 2, kinetic=_KINETIC
        )

    def terms(self, x: FloatArray) -> Terms:
        return 1.0, x[0], x[1] ** 2 + x[2] ** 2 if len(x) == 3 else x[1] ** 2

    def mean(self, *params: FloatArray) -> FloatArray:
        return params[-2]

    def response(self, x: FloatArray) -> FloatArray | None:
        return (x * x).sum(axis=0) ** 2 / 2 if self.options["energy_flux"] else None


class QExponential(Component):
    """The curve ``amplitude * exp_q(-x / T)`` for x >= 0, with the parameters q, T and amplitude.

    Examples
    --------
    >>> from qfit.spectra import QExponential
    >>> QExponential()([0.0, 2.0], q=1.5, T=1, amplitude=8).round(6)
    array([8., 2.])
    """

    title = "q-exponential"
    slots = {"q": Q, "T": SCALE, "amplitude": AMPLITUDE}
    form = Form(_ANY_Q)

    def integral(self, *params: FloatArray) -> FloatArray:
        q, temperature, height = params
        return _ratio(height * temperature, 2 - q)

    def mean(self, *params: FloatArray) -> FloatArray:
        q, temperature, _ = params
        return _ratio(temperature, 3 - 2 * q)


class QGaussian(Component):
    """The curve ``amplitude * exp_q(-beta (x - loc)²)``, with q, beta, loc and amplitude.

    Examples
    --------
    >>> from qfit.spectra import QGaussian
    >>> QGaussian()([0.0, 1.0], q=2, beta=1, loc=0, amplitude=8).round(6)
    array([8., 4.])
    """

    title = "q-Gaussian"
    law_at_one = "Gauss"
    slots = {"q": Q, "beta": SCALE, "loc": LOC, "amplitude": AMPLITUDE}
    least_x = -math.inf
    form = Form(_ANY_Q, power=2, sign=1.0)

    def integral(self, *params: FloatArray) -> FloatArray:
        q, beta, _, height = params
        gap = np.maximum(np.abs(q - 1), 1e-12)
        ratio = np.where(q > 1, special.poch(1 / gap, -0.5), special.poch(1 / gap + 1.5, -0.5))
        area = np.where(q >= 3, math.inf, np.sqrt(math.pi / gap) * ratio)  # under exp_q(-x²)
        return height * area / np.sqrt(beta)

    def mean(self, *params: FloatArray) -> FloatArray:
        return params[-2]


class Constant(Component):
    """A constant to add to a model, with the parameter background, which is 0 or more.

    It is in the unit of y; for counts, of y over the exposure. Integrals and means leave it out.

    Examples
    --------
    >>> from qfit.spectra import Constant, KappaFlux
    >>> (KappaFlux() + Constant()).param_names
    ('q', 'T', 'flux', 'background')
    """

    title = "constant"
    slots = {"background": AMPLITUDE}
    form = Form(_ANY_Q)
    least_x, index, background = -math.inf, "", True

    def axis(self, name: str) -> Axis:
        return Axis(low=0.0, least=0.0)

    def terms(self, x: FloatArray) -> Terms:
        return 1.0, 0.0


class Curve(Component):
    """Your own function as a model, to add to others. `fit_spectrum` makes one from a function.

    Parameters
    ----------
    function : callable
        ``function(x, a, b, ...)`` gets an array and plain numbers, and returns the heights. Where
        the parameters are impossible it may return NaN, or raise an arithmetic error.
    start : dict
        A first guess at each parameter, by name. Other arguments keep their defaults.

    Examples
    --------
    >>> from qfit.spectra import Curve, QGaussian
    >>> (QGaussian() + Curve(lambda x, slope: slope * x, {"slope": 1})).param_names[-1]
    'slope_2'
    """

    form = Form(math.inf, power=0)
    least_x, index, invariant, law_at_one = -math.inf, "", True, "q = 1"

    def __init__(self, function: Callable[..., ArrayLike], start: Mapping[str, float]) -> None:
        if not (isinstance(start, Mapping) and start):
            raise ValueError("a function needs start={name: value}, with each of its parameters")
        names, signature = list(start), inspect.signature(function)
        arguments = list(signature.parameters.values())[1:]
        self._by_name = not any(each.kind == each.VAR_POSITIONAL for each in arguments)
        if self._by_name:
            try:
                signature.bind(None, **start)
            except TypeError as error:
                raise ValueError(f"start must name the function's parameters: {error}") from None
            leading = [each.name for each in arguments if each.kind == each.POSITIONAL_OR_KEYWORD]
            names = [name for name in dict.fromkeys([*leading, *start]) if name in start]
            self._by_name = names != leading[: len(names)]
        self.function, self._start = function, {n: finite(start[n], f"start's {n}") for n in names}
        self.slots = dict.fromkeys(names, SLOTS)
        self.title = getattr(function, "__name__", "<lambda>").replace("<lambda>", "curve")
        # Bound methods compare their owners by identity, and so never ask a user's own `==`.
        call = function.__call__  # type: ignore[operator]
        super().__init__(function=call, start=tuple(self._start.items()))

    def __repr__(self) -> str:
        return f"Curve({self.title}, {self._start})"

    def axis(self, name: str) -> Axis:
        return Axis(unit=abs(self._start[name]) or 1.0)

    def start(self, x: FloatArray, y: FloatArray) -> Mapping[str, float]:
        return self._start

    def shape(self, x: FloatArray, order: int) -> Callable[..., ArrayLike]:
        if self._by_name:
            return lambda *values: self.function(x, **dict(zip(self.slots, values, strict=True)))
        return partial(self.function, x)

    def check(self, x: FloatArray, start: list[float]) -> None:
        with np.errstate(all="ignore"):
            found = np.asarray(self.shape(x, 0)(*start))
        if found.shape not in [(), x.shape] or found.dtype.kind not in "iuf":
            raise ValueError(
                f"the function must return a real height for each of the {x.size} values of x; got"
                f" shape {found.shape} of {found.dtype}"
            )
        if found.dtype.char in "ef":
            raise ValueError("the function must compute in float64, or errors are lost")
        if not np.isfinite(found).all():
            raise ValueError("the function is not finite at its start: give another start")
