"""Fits of samples: the compiled q-Gaussian and q-exponential, and families on the engine."""
