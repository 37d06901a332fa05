"""Fits every method on one log and judges it on another. See docs/comparison.md."""

from cyp_trainer.compare.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
