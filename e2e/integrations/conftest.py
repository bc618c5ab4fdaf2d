"""Starts the real fleets that other products' clients are pointed at."""

import contextlib
import dataclasses
import functools
import hashlib
import http.server
import os
import pathlib
import re
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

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
BUILDERS_KEYS = {**KEYS, "hasty": "e2b_" + "c3" * 20, "operator": "e2b_" + "d4" * 20}
BUILDERS_POLICY = """
operator "ops" {
  api_key_sha256 = ["%(operator)s"]
}
tenant "acme" {
  api_key_sha256 = ["%(acme)s"]
  allow_builds   = true
  allow_root     = true
  networks       = ["mirror"]
  max_limits {
    memory_mb = 1024
  }
}
tenant "hasty" {
  api_key_sha256 = ["%(hasty)s"]
  allow_builds   = true
  allow_root     = true
  max_limits {
    timeout_ms = 4000
  }
}
tenant "rival" {
  api_key_sha256 = ["%(rival)s"]
}
network "mirror" {
  allow = ["%(mirror)s"]
}
"""

# No client may follow the caller's settings to a fleet that these tests did not start.
for name in [name for name in os.environ if name.startswith(("E2B_", "SANDFLEET_", "SANDBOX_FUSION_"))]:
    if name != "SANDFLEET_IMAGE_STORE":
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


def run_node_tests(name: str) -> None:
    version = subprocess.check_output(["node", "-p", "process.versions.node"], text=True)
    if tuple(map(int, version.split(".")[:2])) < (20, 18):
        pytest.skip(f"E2B's JavaScript SDK needs Node.js 20.18 or later, not {version.strip()}")
    # The npm packages are installed beside the Python ones.
    script = shutil.copy(pathlib.Path(__file__).with_name(name), sys.prefix)
    # After a refused runCode the SDK leaves a timer that would keep Node.js up for a minute.
    subprocess.run(["node", "--test", "--test-force-exit", script], check=True, timeout=300)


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


@pytest.fixture(scope="session")
def mirror(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """Serves /package, at the one address that the network "mirror" allows."""
    folder = tmp_path_factory.mktemp("mirror")
    (folder / "package").write_text("fetched")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=str(folder))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="session")
def on_base() -> list[str]:
    """The flags of a fleet that can build on its default image."""
    listed = subprocess.check_output([BINARY, "image", "list"], text=True)
    if not re.search(r"^base .* kept$", listed, re.MULTILINE):
        pytest.skip("templates are built on root's image base: run `make images` as root")
    return ["--tiers", "process", "--image", "base"]


@pytest.fixture(scope="session")
def builders(tmp_path_factory: pytest.TempPathFactory, on_base: list[str], mirror: str) -> Iterator[Fleet]:
    policy = tmp_path_factory.mktemp("builders") / "policy.hcl"
    hashes = {name: hashlib.sha256(key.encode()).hexdigest() for name, key in BUILDERS_KEYS.items()}
    policy.write_text(BUILDERS_POLICY % {"mirror": mirror, **hashes})
    with dev(policy.parent, "--config", policy, *on_base) as fleet:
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
