"""Threads that race for cached properties."""

import threading
from concurrent.futures import ThreadPoolExecutor

from bnens._basics.caching import cached_property


def test_no_thread_waits_for_another_and_all_get_one_value():
    both_inside = threading.Barrier(2, timeout=10)

    class Slow:
        @cached_property
        def value(self):
            both_inside.wait()
            return object()

    slow = Slow()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: slow.value, range(2))
    assert first is second is slow.value
