"""Spreads a transfer over time, so that it can share a core with requests.

A lower thread priority would not do: a starved thread that holds the GIL stops every request.
"""

import time

BYTES_A_SECOND = 80e6
LONGEST_SECONDS = 0.9  # A new model must serve within two, polling and warming included.


class Pace:
    def __init__(self, size: int, gentle: bool) -> None:
        self._seconds_a_byte = min(1 / BYTES_A_SECOND, LONGEST_SECONDS / size) if gentle else 0
        self._due = time.monotonic()

    def rest_after(self, size: float) -> None:
        self._due += size * self._seconds_a_byte
        if (early := self._due - time.monotonic()) > 0:
            time.sleep(early)
