"""The q-Gaussian, q-exponential and asymmetric laws: their kernels and their SciPy objects."""
