"""Running the command line from Python, as type checkers see it."""

from typing import assert_type

from qfit.cli import main


def exit_code() -> None:
    assert_type(main(["fit", "returns.csv", "--json"]), int)
    main(["study", "--nobs", 100])  # type: ignore[list-item]
