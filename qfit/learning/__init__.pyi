from .choices import EntmaxResult as EntmaxResult
from .choices import fit_entmax as fit_entmax
from .decisions import PolicyResult as PolicyResult
from .decisions import QGaussianStep as QGaussianStep
from .decisions import value_iteration as value_iteration
from .weights import Loss as Loss
from .weights import entmax_loss as entmax_loss
from .weights import q_cross_entropy as q_cross_entropy
