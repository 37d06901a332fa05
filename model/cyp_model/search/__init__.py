"""Builds the best list from a pool of ads."""
