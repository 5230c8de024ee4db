"""A call to qfit, with what to ask of its result."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter

import qfit


class Case:
    """A call, and the questions that are put to its result besides the usual ones.

    A question is the code that follows ``result.``, such as ``"quantile(0.99)"``.
    """

    def __init__(self, make: Callable[[], object], *questions: str) -> None:
        self.make, self.questions = make, questions

    def ask(self, *questions: str) -> "Case":
        return Case(self.make, *self.questions, *questions)


def _by_name(name: str, /, *args: object, **options: object) -> object:
    return attrgetter(name)(qfit)(*args, **options)


def call(name: str, /, *args: object, **options: object) -> Case:
    """Return the case ``qfit.name(...)``. A name that is missing is an outcome like any other."""
    return Case(partial(_by_name, name, *args, **options))


def estimates(*names: str) -> list[str]:
    return [f"estimate({name!r})" for name in names]


def plots(*kinds: str) -> list[str]:
    return [f"plot(kind={kind!r})" for kind in kinds]


BOOTSTRAP = "bootstrap(39, rng=0)"
CHECKS = BOOTSTRAP, "goodness_of_fit(n_mc_samples=19, rng=0)", "compare()"
LEVELS = "quantile(0.02)", "quantile([0.95, 0.995])", "expected_shortfall(0.99)"
METHODS = "conf_int(method='profile')", "conf_int(method='wald')", "summary(0.2)", "to_frame(0.2)"
