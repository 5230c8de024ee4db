"""What the weights load."""

import subprocess
import sys


def test_entmax_starts_without_the_machinery_of_fits():
    loaded = "print(sorted({'qfit.engine', 'qfit.results'} & set(sys.modules)))"
    code = f"import sys, qfit; qfit.entmax, qfit.learning.entmax_loss; {loaded}"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
