"""Starts the real fleets that other products' clients are pointed at."""

import contextlib
import dataclasses
import hashlib
import os
import pathlib
import subprocess
import time

import pytest
import requests

BINARY = os.environ.get("SANDFLEET_BIN") or str(pathlib.Path(__file__).parents[2] / "bin" / "sandfleet")
KEYS = {"acme": "e2b_" + "a1" * 20, "rival": "e2b_" + "b2" * 20}
POLICY = """
tenant "%s" {
  api_key_sha256 = ["%s"]
  max_limits {
    timeout_ms   = 120000
    memory_mb    = 2048
    output_bytes = 8388608
  }
}
"""

# No client may follow the caller's settings to a fleet that these tests did not start.
for name in [name for name in os.environ if name.startswith(("E2B_", "SANDFLEET_", "SANDBOX_FUSION_"))]:
    del os.environ[name]
os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1"


@dataclasses.dataclass
class Fleet:
    url: str
    nats_url: str
    # A fleet with no keys ignores this one.
    key: str = KEYS["acme"]

    def api(self, method, path, **options):
        headers = {"Authorization": "Bearer " + self.key}
        return requests.request(method, self.url + path, headers=headers, timeout=60, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)


@contextlib.contextmanager
def serve(command, *args):
    argv = [BINARY, command, "--listen", "127.0.0.1:0", "--log-level", "warn", "--drain-timeout", "2s", *args]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            fleet = Fleet(url, process.stdout.readline().split()[-1] if command == "dev" else "")
            wait_until(lambda: fleet.api("GET", "/readyz").ok)
            yield fleet
        finally:
            process.terminate()


def dev(folder, *args):
    return serve("dev", "--nats-listen", "127.0.0.1:0", "--data-dir", folder / "data", "--slots", "4", *args)


@pytest.fixture(scope="session")
def keyless(tmp_path_factory):
    with dev(tmp_path_factory.mktemp("keyless")) as fleet:
        yield fleet


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keyed")
    policy = folder / "policy.hcl"
    policy.write_text("".join(POLICY % (name, hashlib.sha256(key.encode()).hexdigest()) for name, key in KEYS.items()))
    with dev(folder, "--config", policy) as fleet:
        yield fleet


@pytest.fixture(scope="session")
def second_dispatcher(keyless):
    with serve("dispatcher", "--nats", keyless.nats_url) as fleet:
        yield fleet


@pytest.fixture(params=["keyless", "keyed"])
def fleet(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def point_e2b(monkeypatch):
    """Sets the three variables that move E2B's SDKs to a fleet."""

    def point(fleet):
        monkeypatch.setenv("E2B_API_URL", fleet.url)
        monkeypatch.setenv("E2B_SANDBOX_URL", fleet.url)
        monkeypatch.setenv("E2B_API_KEY", fleet.key)

    return point


@pytest.fixture
def sandbox(fleet, point_e2b):
    from e2b_code_interpreter import Sandbox

    point_e2b(fleet)
    with Sandbox.create(envs={"FROM_SANDBOX": "s"}) as sandbox:
        yield sandbox
