"""The ways in which a log or an ads file breaks, a file for each. See docs/training.md."""
