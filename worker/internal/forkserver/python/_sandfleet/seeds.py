"""Makes a copy of an interpreter draw other random numbers than its siblings."""

import os

from . import preloaded


def reseed() -> None:
    if random := preloaded.get("random"):
        random.seed(int.from_bytes(os.urandom(32), "big"))
    if numpy_random := preloaded.get("numpy.random"):
        numpy_random.seed(memoryview(os.urandom(32)).cast("I").tolist())
