"""Running the steps of a stream side by side, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, repeat, takewhile
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def ahead(work: Callable[[A], B], items: Iterable[A], threads: int = 1) -> Generator[B, None, None]:
    """Like `map`, with these threads kept busy on the next items."""
    pending: deque[Future[B]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches_ahead(items: Iterator[A], size: int) -> Generator[list[A], None, None]:
    """The items in lists, which a thread of their own fetches."""
    batches = ahead(lambda count: list(islice(items, count)), repeat(size))
    try:
        yield from takewhile(bool, batches)
    finally:
        batches.close()
