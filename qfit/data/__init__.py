"""What a sample is: the options of a fit, the observations, and what screening finds in them."""
