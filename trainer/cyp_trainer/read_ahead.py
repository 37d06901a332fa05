"""Lets a second core make the next item while the first works on this one."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    remaining = iter(items)
    with ThreadPoolExecutor(1) as aside:
        coming = aside.submit(list, islice(remaining, 1))
        while ready := coming.result():
            coming = aside.submit(list, islice(remaining, 1))
            yield ready.pop()
