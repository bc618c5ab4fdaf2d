"""What a task says about its sandbox, and the image and the session that this stands for."""

from __future__ import annotations

import hashlib
import re
import socket
from pathlib import Path

from inspect_ai.util import SandboxEnvironmentConfigType
from pydantic import BaseModel

from .._folder import read_text
from .._options import Json, Tier


class SandfleetConfig(BaseModel, frozen=True, extra="forbid"):
    """A sample's session. What is left out is the fleet's default.

    `dockerfile` is a path, whose folder is the build's context. `network` holds for the build too.
    `user` is the account of calls that name none: by default a Dockerfile's, and otherwise "user".
    """

    image: str | None = None
    snapshot: str | None = None
    dockerfile: str | None = None
    tier: Tier | None = None
    network: str | None = None
    user: str | None = None
    cpus: float | None = None
    memory_mb: int | None = None
    disk_mb: int | None = None
    processes: int | None = None
    # A model may think for a long time between two commands.
    idle_timeout_ms: int = 2 * 60 * 60 * 1000


def resolve(config: SandboxEnvironmentConfigType | None) -> SandfleetConfig:
    """A string is the path of a Dockerfile, if there is such a file, and otherwise the name of an image."""
    if config is None:
        return SandfleetConfig()
    if isinstance(config, str) and not config.endswith((".yaml", ".yml")):
        return SandfleetConfig(dockerfile=config) if Path(config).is_file() else SandfleetConfig(image=config)
    if not isinstance(config, SandfleetConfig):
        raise ValueError("Sandfleet reads no Compose file; give it a Dockerfile, an image's name or a SandfleetConfig")
    if config.dockerfile and (config.image or config.snapshot):
        raise ValueError("the SandfleetConfig has a dockerfile along with an image or a snapshot; keep one of them")
    return config


def image_name(config: SandfleetConfig) -> str | None:
    """A Dockerfile's image has the same name in each run, which keeps its steps cached."""
    if not config.dockerfile:
        return config.image
    origin = (socket.gethostname(), str(Path(config.dockerfile).resolve()), config.tier, config.network)
    return "inspect/" + hashlib.sha256(repr(origin).encode()).hexdigest()[:24]


def default_user(config: SandfleetConfig) -> str:
    if config.user or not config.dockerfile:
        return config.user or "user"
    # The fleet does not carry a Dockerfile's USER over to sessions, but tasks written for Docker expect it.
    last_stage = re.split(r"(?m)^[ \t]*FROM\s", read_text(Path(config.dockerfile)))[-1]
    return str(["root", *re.findall(r"(?mi)^[ \t]*USER[ \t]+([^\s:]+)\S*[ \t]*$", last_stage)][-1])


def session_options(config: SandfleetConfig) -> Json:
    return {
        **config.model_dump(include={"snapshot", "tier", "network", "idle_timeout_ms"}),
        "image": image_name(config),
        "limits": config.model_dump(include={"cpus", "memory_mb", "disk_mb", "processes"}, exclude_none=True),
    }
