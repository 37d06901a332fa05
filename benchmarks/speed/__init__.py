"""The product beside its peers: `python -m benchmarks.speed`. The method is in docs/speed.md."""
