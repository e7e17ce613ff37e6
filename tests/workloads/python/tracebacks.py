# SPDX-License-Identifier: BSD-2-Clause
"""Compares samples with the interpreter's own tracebacks.

tracebacks.py run COUNT (PROGRAM.py | -m MODULE) ARGUMENT...
    Runs the program over and over, and interrupts its threads COUNT times. Each time, faulthandler
    writes the traceback from inside the signal handler, at whatever instruction the thread was.
tracebacks.py compare
    Reads a sideband listing. A sample in one of those writes must have that traceback's functions,
    files and lines. Prints how many have, and how many such samples there are.
"""
import bisect
import ctypes
import faulthandler
import io
import itertools
import json
import os
import random
import re
import runpy
import signal
import sys
import time

TGKILL = 234
LOG = "tracebacks.json"


def be_target(dump, done, program):
    os.set_blocking(done, False)
    signal.signal(signal.SIGUSR1, {}.get)
    signal.set_wakeup_fd(done)
    faulthandler.register(signal.SIGUSR1, dump, all_threads=False, chain=True)
    os.write(done, b".")
    is_module = program[0] == "-m"
    while True:
        sys.argv, sys.stdout = program[is_module:], io.StringIO()
        (runpy.run_module if is_module else runpy.run_path)(sys.argv[0], run_name="__main__")


def interrupt(pid, dump, done):
    """Returns None if the target has died, as faulthandler may make it do in a frame that is half built."""
    tid = int(random.choice(os.listdir(f"/proc/{pid}/task")))
    os.ftruncate(dump, 0)
    begin = time.monotonic_ns()
    if ctypes.CDLL(None).syscall(TGKILL, pid, tid, signal.SIGUSR1) or not os.read(done, 1):
        return None
    text = os.pread(dump, 1 << 20, 0).decode().replace("line ???", "line 0")
    frames = re.findall(r'File "(.*)", line (\d+) in (.*)', text)
    return begin, time.monotonic_ns(), tid, frames


def run(count, program):
    log = []
    dump = os.open("dump", os.O_RDWR | os.O_CREAT | os.O_APPEND)
    for _ in range(10):
        done, theirs = os.pipe()
        if not (pid := os.fork()):
            be_target(dump, theirs, program)
        os.close(theirs)
        os.read(done, 1)
        while len(log) < count and (entry := interrupt(pid, dump, done)):
            log.append(entry)
            time.sleep(random.uniform(0, 0.002))
        os.kill(pid, signal.SIGKILL)
        os.wait()
        if len(log) == count:
            break
    with open(LOG, "w") as file:
        json.dump(log, file)


def compare():
    with open(LOG) as file:
        log = json.load(file)
    places, samples = {}, []
    for line in sys.stdin:
        seconds, kind, rest = (line + " ").split(" ", 2)
        fields = {key: value.strip('"') for key, value in re.findall(r'(\w+)=("[^"]*"|\S*)', rest)}
        if kind == "interpreted_frame":
            places["#" + fields["id"]] = [fields["file"], fields["line"], fields["name"].rsplit(".")[-1]]
        elif kind == "sample" and fields["cause"] == "timer" and fields.get("system_call") == "write":
            samples.append((int(seconds.replace(".", "")), int(fields["tid"]), fields.get("mixed", "")))
    right = total = 0
    for time_ns, tid, mixed in samples:
        begin, end, dumped_tid, expected = log[bisect.bisect(log, [time_ns]) - 1]
        # A signal that comes before faulthandler is ready again gets no traceback.
        if begin <= time_ns <= end and tid == dumped_tid and expected:
            # faulthandler stops after 100 frames.
            found = [places[frame] for frame in mixed.split(",") if frame in places][:100]
            total += 1
            right += found == expected
            if found != expected:
                print("expected %s, found %s" % next(
                    pair for pair in itertools.zip_longest(expected, found) if pair[0] != pair[1]), file=sys.stderr)
    print(right, total)


run(int(sys.argv[2]), sys.argv[3:]) if sys.argv[1] == "run" else compare()
