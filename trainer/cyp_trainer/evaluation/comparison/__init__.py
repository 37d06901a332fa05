"""Fits every method on one log and judges it on another. See docs/comparison.md."""
