"""Fits the default model to a log of any size: its form on a sample, and its weights in one pass."""
