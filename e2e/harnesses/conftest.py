"""Starts the real fleets that agent harnesses are pointed at, and keeps the harnesses from calling anywhere else."""

import hashlib
import os
import re
import socket
import subprocess

import pytest
from integrations.conftest import BINARY, KEYS, dev, mirror, point_e2b  # noqa: F401

os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    HARBOR_TELEMETRY="0",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
)

# A call to any other host goes to this port, on which nothing listens.
DEAD_END = socket.socket()
DEAD_END.bind(("127.0.0.1", 0))
for name in ("http_proxy", "https_proxy", "all_proxy"):
    os.environ[name] = os.environ[name.upper()] = f"http://127.0.0.1:{DEAD_END.getsockname()[1]}"


@pytest.fixture(scope="session")
def start_fleet(tmp_path_factory):
    """Starts a fleet on some images. With rules it has one tenant and a key, and otherwise no policy."""

    def start(images, *flags, rules=None, networks=""):
        listed = subprocess.check_output([BINARY, "image", "list"], text=True)
        if not set(images.split(",")) <= {"host", *re.findall(r"^(\S+) .* kept$", listed, re.MULTILINE)}:
            pytest.skip("the harnesses run on root's standard images: run `make images` as root")
        folder = tmp_path_factory.mktemp("fleet")
        if rules is not None:
            digest = hashlib.sha256(KEYS["acme"].encode()).hexdigest()
            policy = folder / "policy.hcl"
            policy.write_text(f'tenant "acme" {{\napi_key_sha256 = ["{digest}"]\n{rules}\n}}\n{networks}\n')
            flags += ("--config", policy)
        return dev(folder, "--tiers", "process", "--image", images, *flags)

    return start
