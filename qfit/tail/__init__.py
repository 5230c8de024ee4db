"""The tail beyond a threshold: its q, quantiles, shortfalls and return levels."""
