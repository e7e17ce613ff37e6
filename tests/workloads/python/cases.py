# SPDX-License-Identifier: BSD-2-Clause
"""cases.py CASE [ARGUMENT]: programs whose stacks are known. A comment marks each line that a test asks for."""
import ctypes
import os
import sys
import threading
import time


def count(n):
    total = 0
    for i in range(n): total = (total * 31 + i) & 0xffff  # counting


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        count(20000)


def backend():
    time.sleep(0.005)  # sleeping


def handle():
    count(30000)
    backend()


def hog():
    while True:
        count(300000)


def service(requests="40"):
    threading.Thread(target=hog, name="hog", daemon=True).start()
    for _ in range(int(requests)):
        handle()


def send_bytes(pipe):
    for _ in range(10):
        time.sleep(0.01)
        os.write(pipe, b".")


def await_byte(pipe):
    os.read(pipe, 1)


def relay():
    ours, theirs = os.pipe()
    threading.Thread(target=send_bytes, args=[theirs]).start()
    for _ in range(10):
        await_byte(ours)


def sort_with(compare):
    comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, comparison)


def compare_slowly(a, b):
    spin(0.15)
    return 0


def compare_by_backend(a, b):
    for _ in range(20):
        backend()
    return 0


def callback():
    """Python calls C, which calls Python."""
    sort_with(compare_slowly)


def slow_call():
    threading.Thread(target=hog, name="hog", daemon=True).start()
    sys.setswitchinterval(0.02)
    sys.stdin.readline()
    sort_with(compare_by_backend)


def in_child():
    spin(0.01)


def fork():
    for _ in range(10):
        if not os.fork():
            in_child()
            os._exit(0)
        os.wait()


def become(program):
    os.execv(program, [program, __file__, "callback"])


def reuse():
    """Function fN is at line N + 1 of file gN. Prints how many took another's address."""
    addresses = set()
    for n in range(100, 400):
        scope = {"count": count}
        exec(compile("\n" * n + f"def f{n}(): count(10000)", f"g{n}", "exec"), scope)
        addresses.add(id(scope[f"f{n}"].__code__))
        scope.pop(f"f{n}")()
    print(300 - len(addresses))


def descend(depth):
    descend(depth - 1) if depth else spin(0.1)


def deep():
    descend(600)


def names():
    def named(): spin(0.1)
    named.__code__ = named.__code__.replace(co_qualname='a;b\n<i>&"\x1b[2J\0\xe9\u4e16\U0001f600',
                                            co_filename="/x/<b>\t\udcff.py")
    named()

    def long(): spin(0.05)
    long.__code__ = long.__code__.replace(co_qualname="n" * 100000, co_linetable=b"\xf0" + b"\x7f" * 99)
    long()


def corrupt(link):
    """Points this frame's link to its caller at itself, at nothing, or at a str. Only for 3.11."""
    frame = ctypes.c_void_p.from_address(id(sys._getframe()) + 24).value
    text = "A" * 1000
    ctypes.c_void_p.from_address(frame + 48).value = {"itself": frame, "nothing": 8, "text": id(text)}[link]
    spin(0.05)
    os._exit(0)


class Worker(threading.Thread):
    def run(self):
        vars(self)  # gives the object a dict of its own
        parked(self.lock)


def parked(lock):
    lock.acquire()  # parking


def crowd():
    """Threads that wait until standard input ends."""
    Worker.lock = threading.Lock()
    Worker.lock.acquire()
    for n in range(100):
        Worker(name=f"worker-{n}", daemon=True).start()
    print(flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
