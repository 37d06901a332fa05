"""Chooses the list to show: the objective, finding the best list in a pool, and exploration."""
