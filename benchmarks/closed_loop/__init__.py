"""Rankers that learn from the clicks on their own lists, in a marketplace where ads arrive every day."""
