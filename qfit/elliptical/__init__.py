"""The multivariate q-Gaussian, and the likelihood that it shares with regression."""
