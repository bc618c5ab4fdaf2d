"""Makes a copy of an interpreter draw other random numbers than its siblings."""

import os
import sys


def reseed() -> None:
    if random := sys.modules.get("random"):
        random.seed(int.from_bytes(os.urandom(32), "big"))
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(memoryview(os.urandom(32)).cast("I").tolist())
