"""The search for the nearest centre of dense rows: bounds, pruning, and a file for each screen."""
