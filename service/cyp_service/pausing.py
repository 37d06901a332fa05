"""Lets any code share a core with requests, without that code knowing."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

STEP_SECONDS = 0.00015
REST_A_STEP = 6
LONGEST_SECONDS = 0.5


@contextmanager
def pausing() -> Iterator[None]:
    """This thread rests between function calls, whenever it has worked for a step."""
    deadline, rested = time.monotonic() + LONGEST_SECONDS, time.thread_time()

    def rest(*_: object) -> None:
        nonlocal rested
        if (worked := time.thread_time() - rested) > STEP_SECONDS:
            if (left := deadline - time.monotonic()) <= 0:
                return sys.setprofile(None)
            time.sleep(min(REST_A_STEP * worked, left))
            rested = time.thread_time()

    sys.setprofile(rest)
    try:
        yield
    finally:
        sys.setprofile(None)
