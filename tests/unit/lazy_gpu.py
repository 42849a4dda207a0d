"""A stand-in for CuPy whose streams run as late as they may, so that a missing wait shows."""

import ctypes
import random
import threading
from collections import defaultdict
from itertools import count
from types import SimpleNamespace

import numpy as np

from adlir.errors import Place
from adlir.runtime.arrays import CUPY


class LazyGpu:
    """It is the module, `cupy.cuda`, its `runtime`, and a runner."""

    device, library, place, errors = 0, CUPY, Place("k.cu", 1), ()
    memcpyDefault = hostAllocPortable = 0

    def __init__(self):
        self.cuda = self.runtime = self
        self.queues, self.done = defaultdict(list), defaultdict(int)
        self.marks, self.pinned = {}, {}
        self.handles, self.lock, self.random = count(1), threading.RLock(), random.Random(0)

    def run(self, stream, end):
        with self.lock:
            while self.done[stream] < end:
                self.queues[stream][self.done[stream]]()
                self.done[stream] += 1

    def streamSynchronize(self, stream):
        self.run(stream, len(self.queues[stream]))

    def memcpyAsync(self, target, source, nbytes, kind, stream):
        self.queues[stream].append(lambda: ctypes.memmove(target, source, nbytes))
        if self.random.random() < 0.05:
            self.streamSynchronize(stream)

    def eventRecord(self, event, stream):
        self.marks[event] = stream, len(self.queues[stream])

    def streamWaitEvent(self, stream, event):
        self.queues[stream].append(lambda: self.run(*self.marks[event]))

    def Stream(self, non_blocking=False):
        ptr = next(self.handles)
        return SimpleNamespace(ptr=ptr, use=int, synchronize=lambda: self.streamSynchronize(ptr))

    def Event(self, disable_timing):
        return _Event(self, next(self.handles))

    def alloc(self, nbytes):
        owner = np.zeros(nbytes + 256, np.uint8)
        return SimpleNamespace(owner=owner, ptr=-(-owner.ctypes.data // 256) * 256)

    def hostAlloc(self, nbytes, flags):
        memory = self.alloc(nbytes)
        self.pinned[memory.ptr] = memory
        return memory.ptr

    def freeHost(self, address):
        del self.pinned[address]

    def get_current_stream(self):
        return self.Stream()

    def stream(self):
        return 0

    def enter(self):
        return 0

    def is_capturing(self, stream):
        return False


class _Event:
    def __init__(self, gpu, ptr):
        self.gpu, self.ptr = gpu, ptr

    @property
    def done(self):
        stream, end = self.gpu.marks[self.ptr]
        return self.gpu.done[stream] >= end

    def synchronize(self):
        self.gpu.run(*self.gpu.marks[self.ptr])
