"""E2B's SDK on real Firecracker. It takes minutes, so only `make test-firecracker` collects it."""

import os
import pathlib
import signal
import socket
import subprocess

import e2b
import pytest
import requests
from conftest import Fleet, wait_until

# The processor may be emulated.
SLOW = {"request_timeout": 900}


@pytest.fixture
def firecracker():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        api, nats = (f"127.0.0.1:{server.getsockname()[1]}" for server in (one, other))
    argv = ["make", "firecracker-fleet", f"LISTEN={api}", f"NATS_LISTEN={nats}"]
    with subprocess.Popen(argv, cwd=pathlib.Path(__file__).parents[2], start_new_session=True) as process:
        fleet = Fleet("http://" + api, "nats://" + nats)

        def ready():
            assert process.poll() is None, "the fleet has stopped"
            try:
                return fleet.api("GET", "/readyz").ok
            except requests.RequestException:
                return False

        try:
            wait_until(ready, 1800)
            yield fleet
        finally:
            os.killpg(process.pid, signal.SIGTERM)


def test_root_a_terminal_a_port_and_a_pause(firecracker, point_e2b):
    point_e2b(firecracker)
    with e2b.Sandbox.create(timeout=3600, **SLOW) as sandbox:
        session = f"/v1/sessions/{sandbox.sandbox_id}"
        assert firecracker.api("GET", session).json()["isolation"] == "firecracker"
        assert sandbox.commands.run("id -u | tee /etc/who", user="root", timeout=0).stdout == "0\n"
        terminal = sandbox.pty.create(e2b.PtySize(rows=30, cols=100), timeout=0)
        sandbox.pty.send_stdin(terminal.pid, b"kept=4; python3 -m http.server -d /etc 8000 &\n")
        terminal.disconnect()

        def page():
            return requests.get(firecracker.url + "/who", headers={"Host": sandbox.get_host(8000)}, timeout=900).text

        wait_until(lambda: page() == "0\n", 900)
        assert sandbox.pause(**SLOW) and not sandbox.is_running()
        sandbox.connect(timeout=3600, **SLOW)
        assert firecracker.api("GET", session).json()["memory_kept"] and page() == "0\n"

        again, shown = sandbox.pty.connect(terminal.pid, timeout=0), []
        sandbox.pty.send_stdin(terminal.pid, b"echo a$kept $(stty size); kill $!; wait; exit 0\n")
        assert again.wait(on_pty=shown.append).exit_code == 0
        assert b"a4 30 100" in b"".join(shown)
