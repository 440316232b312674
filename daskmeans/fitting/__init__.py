"""Fitting and labelling: a `Source` and `Settings` in, a `Model` out. Start at fit.py."""
