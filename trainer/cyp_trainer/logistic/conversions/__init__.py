"""Fits what a click leads to: the chance of a conversion, and its value."""
