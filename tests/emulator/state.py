"""The emulated machine: the settings that tests may change and the counters that they read."""

import collections
import threading

lock = threading.RLock()
"""Guards all of the emulator's state. Reentrant, as an array may be collected at any moment."""


class KernelFault(AssertionError):
    """Something that a GPU would answer with a crash or a wrong result.

    No handler for CUDA's own errors catches it, so it always reaches the test.
    """


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA runtime error {status}")
        self.status = status


class Machine:
    """See README.md for the meaning of each attribute."""

    def __init__(self):
        self.live_bytes = 0
        self.reset()

    def reset(self):
        self.check_races = False
        self.seed = 0
        self.portable_fibers = False
        self.n_devices = 1
        self.capacity = 2**30
        self.properties = {
            "name": b"Emulated GPU",
            "major": 9,
            "minor": 0,
            "multiProcessorCount": 2,
            "maxThreadsPerBlock": 1024,
            "maxThreadsPerMultiProcessor": 1024,
            "regsPerMultiprocessor": 65536,
            "sharedMemPerBlock": 48 * 1024,
            "sharedMemPerBlockOptin": 99 * 1024,
            "sharedMemPerMultiprocessor": 100 * 1024,
            "warpSize": 32,
        }
        self.reset_counters()

    def reset_counters(self):
        self.launches = collections.Counter()
        self.array_operations = 0
        self.host_waits = 0
        self.uploaded_bytes = 0
        self.downloaded_bytes = 0
        self.peak_bytes = self.live_bytes


machine = Machine()
