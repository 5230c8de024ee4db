"""Checks of a fit that go back to the data: the bootstrap, goodness of fit and rival families."""
