"""The package's own exception."""


class FitError(ValueError):
    """The data has no estimate. The message names the cause and the remedy.

    Bad arguments raise a plain `ValueError` instead.

    Examples
    --------
    >>> import qfit
    >>> try:
    ...     qfit.fit([2.0, 2.0, 2.0, 2.0])
    ... except qfit.FitError as error:
    ...     print(error)
    the data is constant...
    """

    outcome = -1  # the optimiser's code for the cause, from which a batch takes its status
