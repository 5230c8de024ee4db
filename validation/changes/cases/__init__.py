"""The calls, by feature. They use only the short public names that the manual shows."""

from ..case import Case
from . import commands, counting, fits, functions, joint, models, series, shared, spectra, tensors

_FEATURES = {
    "fit": fits.single,
    "data": fits.kinds_of_data,
    "dependence": fits.dependence,
    "binned": fits.binned,
    "batch": fits.batches,
    "refusal": fits.refusals,
    "tail": models.tails,
    "discrete": models.discrete,
    "difference": models.differences,
    "engine": models.own_models,
    "spectrum": spectra.spectra,
    "regression": joint.regressions,
    "multivariate": joint.multivariate,
    "shared": shared.shared,
    "states": counting.states,
    "entropy": counting.entropies,
    "superstatistics": series.superstatistics,
    "montecarlo": series.studies,
    "distribution": functions.distributions,
    "algebra": functions.algebra,
    "learning": functions.learning,
    "tensor": tensors.tensors,
    "command": commands.commands,
}


def all_cases() -> dict[str, Case]:
    """Return each case under the name "feature/case"."""
    return {
        f"{feature}/{name}": case
        for feature, cases in _FEATURES.items()
        for name, case in cases().items()
    }
