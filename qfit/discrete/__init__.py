"""The discrete q-exponential, and its fit to counts."""
