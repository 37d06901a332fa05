"""Chooses the list to show: the objective, the search for the best list in a pool, and exploration."""
