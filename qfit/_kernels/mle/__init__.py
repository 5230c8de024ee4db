"""The maximum of the likelihood, for both families and every kind of observation."""
