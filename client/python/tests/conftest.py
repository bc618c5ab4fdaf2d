"""Real fleets for the tests: `sandfleet dev` from $SANDFLEET_BIN, or from where `make build` puts it."""

import hashlib
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from sandfleet import Client

ROOT = Path(__file__).parents[3]
BINARY = os.environ.get("SANDFLEET_BIN", ROOT / "bin/sandfleet")
KEY = "a-key-for-tests"


@contextmanager
def dev(folder, *flags):
    addresses = ["--listen", "127.0.0.1:0", "--nats-listen", "127.0.0.1:0"]
    command = [BINARY, "dev", *addresses, "--data-dir", folder / "data", "--slots", "4", *flags]
    log = folder / "log"
    with log.open("w") as stderr, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as fleet:
        try:
            url = next((line.split()[-1] for line in fleet.stdout if line.startswith("HTTP API:")), None)
            deadline = time.monotonic() + 120
            while not url or httpx.get(url + "/readyz", trust_env=False, timeout=60).status_code != 200:
                assert url and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            yield url
        finally:
            fleet.terminate()


@pytest.fixture(scope="session")
def keyless(tmp_path_factory):
    with dev(tmp_path_factory.mktemp("keyless")) as url:
        yield url, ""


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyed")
    digest = hashlib.sha256(KEY.encode()).hexdigest()
    policy = f'tenant "acme" {{\n api_key_sha256 = ["{digest}"]\n max_limits {{ timeout_ms = 600000 }}\n}}\n'
    (folder / "policy.hcl").write_text(policy)
    with dev(folder, "--config", folder / "policy.hcl") as url:
        yield url, KEY


@pytest.fixture(params=["keyless", "keyed"])
def client(request, monkeypatch):
    """A client of each fleet in turn, found through the environment."""
    url, key = request.getfixturevalue(request.param)
    monkeypatch.setenv("SANDFLEET_URL", url)
    monkeypatch.setenv("SANDFLEET_API_KEY", key)
    with Client() as client:
        yield client
