"""Shares work out among the cores. The caller cuts it up, so no result depends on how many there are."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Span = tuple[int, int]  # the first of some rows, and their end

MAX_THREADS = 4  # Each holds its own scratch arrays, and more would wait for memory or for the GIL.

_helpers = ThreadPoolExecutor(MAX_THREADS - 1, "cyp-helper")


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MAX_THREADS)


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """As `map`, for work that releases the GIL. The caller does what no helper takes, so calls can nest."""
    waiting = deque(enumerate(items))
    if len(waiting) < 2:
        return [work(item) for _, item in waiting]
    results: dict[int, Result] = {}

    def take_turns() -> None:
        try:
            for number, item in _popped(waiting):
                results[number] = work(item)
        finally:
            waiting.clear()  # After an error, the other threads stop too.

    helping = [_helpers.submit(take_turns) for _ in range(min(thread_count(), len(waiting)) - 1)]
    try:
        take_turns()
    finally:
        for helper in helping:
            if not helper.cancel():
                helper.result()
    return [results.pop(number) for number in range(len(results))]


def made_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """As `map`. While the caller uses one result, the next few are made side by side."""
    threads = thread_count()
    coming: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as aside:
        for item in items:
            coming.append(aside.submit(work, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """For items that must be made in order. Another core makes the next while the caller uses this one."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as aside:
        coming = aside.submit(list, islice(remaining, 1))
        while ready := coming.result():
            coming = aside.submit(list, islice(remaining, 1))
            yield ready.pop()


def spans(count: int, longest: int) -> list[Span]:
    """Cuts so many rows into runs of one length. There is always at least one."""
    parts = max(-(-count // longest), 1)
    return [(count * n // parts, count * (n + 1) // parts) for n in range(parts)]


def _popped(waiting: deque[Item]) -> Iterable[Item]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()
