"""The mathematics, over `Blocks` and a `Metric`. `fit.py` reads from top to bottom."""
