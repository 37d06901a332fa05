"""The default model: a sum of per-slot logistics, fitted by the likelihood of the clicks."""
