# SPDX-License-Identifier: BSD-2-Clause
"""laps.py service|pydoc: for each line of input, does the same work five times, and prints the median nanoseconds."""
import gc
import pydoc
import sched
import sys
import time

from cases import count


def service():
    """The computing in a service's requests."""
    count(80000)


def document():
    """A real program, with deeper stacks and larger functions."""
    for _ in range(6):
        pydoc.render_doc(sched)


def time_of(work):
    gc.collect()
    begin = time.monotonic_ns()
    work()
    return time.monotonic_ns() - begin


gc.freeze()
for _ in sys.stdin:
    print(sorted(time_of({"service": service, "pydoc": document}[sys.argv[1]]) for _ in range(5))[2], flush=True)
