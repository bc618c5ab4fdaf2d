"""The sandbox "sandfleet" for Inspect's evals. It needs the extra `sandfleet[inspect]`."""

from ._config import SandfleetConfig
from ._environment import SandfleetEnvironment

__all__ = ["SandfleetConfig", "SandfleetEnvironment"]
