"""Likelihoods with many parameters beside q: those of a regression and of a multivariate fit."""
