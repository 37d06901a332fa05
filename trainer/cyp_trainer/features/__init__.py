"""Features for training: what is learned from the log before any weight, and the matrices of a log."""
