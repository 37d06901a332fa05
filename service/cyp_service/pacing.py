"""Has background work take short turns, so that no request waits long for the core or for the GIL.

A lower priority is not enough: the scheduler lets any thread that is running go on for some milliseconds.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

TURN_SECONDS = 0.00015
REST_SECONDS = 0.0003
LONGEST_SECONDS = 2.0  # Work that takes longer, as compiling does, goes on at full speed.


@contextmanager
def paced() -> Iterator[None]:
    """Makes this thread rest after each turn, at its next call or return."""
    began = time.perf_counter()
    turn_ends = began + TURN_SECONDS

    def rest_if_due(*_: Any) -> None:
        nonlocal turn_ends
        if time.perf_counter() > turn_ends:
            time.sleep(REST_SECONDS)
            turn_ends = time.perf_counter() + TURN_SECONDS
            if turn_ends > began + LONGEST_SECONDS:
                sys.setprofile(None)

    sys.setprofile(rest_if_due)
    try:
        yield
    finally:
        sys.setprofile(None)
