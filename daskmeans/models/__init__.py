"""What a user asks of a fit, and what a fit gives: `Settings` and `Model`, which hold data only."""
