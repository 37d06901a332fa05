"""For a process that only scores."""

import sys


def leave_out_scipy() -> None:
    """Numba loads SciPy's BLAS if it can, at a cost in time and memory, though no kernel here uses it."""
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
