"""The memory that a fetched model lives in."""

import mmap
import time
import weakref
from threading import Thread

import numpy as np

_STEP_BYTES = 1 << 19
_REST_SECONDS = 0.002


def allocate(size: int) -> np.ndarray:
    """A mapping of its own, unlike the heap, goes back to the system once the model is dropped.

    It also has no huge pages, as NumPy's would: on a virtual machine each can stall the core for 5 ms.
    """
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    array = np.frombuffer(memory, np.uint8)
    if size > _STEP_BYTES:
        weakref.finalize(array, Thread(target=_release, args=(memory,), daemon=True).start).atexit = False
    return array


def _release(memory: mmap.mmap) -> None:
    """Unmapping it all at once would stop requests for milliseconds."""
    for start in range(0, len(memory), _STEP_BYTES):
        memory.madvise(mmap.MADV_DONTNEED, start, _STEP_BYTES)
        time.sleep(_REST_SECONDS)
