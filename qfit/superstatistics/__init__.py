"""Locally Gaussian or exponential values whose inverse temperature changes slowly."""
