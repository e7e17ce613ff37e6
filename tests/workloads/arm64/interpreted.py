# SPDX-License-Identifier: BSD-2-Clause
"""interpreted.py [fork]: computes and sleeps. It imports only what is built in, to start quickly."""
import _thread
import posix
import sys
import time


def encode(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sorted(map(repr, map(str, range(300))))


def rest():
    time.sleep(0.05)


def parked(lock):
    lock.release()
    time.sleep(1000)


def in_child():
    encode(0.3)


def fork():
    """C's fork leaves the other thread's state in the child, at the head of the interpreter's list."""
    import _ctypes
    lock = _thread.allocate_lock()
    lock.acquire()
    _thread.start_new_thread(parked, (lock,))
    lock.acquire()
    rest()
    if not _ctypes.call_function(_ctypes.dlsym(_ctypes.dlopen(None), "fork"), ()):
        in_child()
        posix._exit(0)
    posix.wait()


def main():
    encode(1)
    rest()
    if sys.argv[1:]:
        fork()


main()
