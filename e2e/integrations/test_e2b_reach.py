import asyncio

import e2b
import pytest
import requests
from conftest import wait_until


def test_a_terminal(sandbox):
    terminal = sandbox.pty.create(e2b.PtySize(rows=24, cols=80))
    terminal.disconnect()
    again = sandbox.pty.connect(terminal.pid)
    # The resize comes while a command runs, since readline can undo one as it prepares a prompt.
    sandbox.pty.send_stdin(terminal.pid, b"touch /tmp/reading; read x; stty size; exit\n")
    sandbox.commands.run("until [ -e /tmp/reading ]; do sleep 0.05; done")
    sandbox.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    sandbox.pty.send_stdin(terminal.pid, b"\n")
    shown = []
    assert again.wait(on_pty=shown.append).exit_code == 0
    assert b"30 100\r\n" in b"".join(shown)


def test_a_polled_watch_and_metadata(sandbox):
    sandbox.files.make_dir("top/inner")
    watch = sandbox.files.watch_dir("top", recursive=True, include_entry=True)
    sandbox.files.write("top/inner/a", "text", metadata={"by": "ada"})
    first = watch.get_new_events()[0]
    assert (first.type, first.name, first.entry.metadata) == (e2b.FilesystemEventType.CREATE, "inner/a", {"by": "ada"})
    assert watch.get_new_events() == []
    watch.stop()
    assert sandbox.files.get_info("/etc/passwd").owner == "root"
    assert "Linux" in sandbox.files.read("/proc/version")


def test_a_streamed_watch(keyless, point_e2b):
    async def use():
        async with await e2b.AsyncSandbox.create() as sandbox:
            events = asyncio.Queue()
            await sandbox.files.watch_dir(".", on_event=events.put_nowait)
            await sandbox.commands.run("touch made")
            return (await asyncio.wait_for(events.get(), 60)).name

    point_e2b(keyless)
    assert asyncio.run(use()) == "made"


def test_a_signed_url_allows_what_was_signed(sandbox):
    assert requests.post(sandbox.upload_url("a b"), files={"file": b"signed"}, timeout=60).ok
    url = sandbox.download_url("a b", use_signature_expiration=600)
    assert requests.get(url, timeout=60).text == "signed"
    expired = sandbox.download_url("a b", use_signature_expiration=-5)
    for wrong in expired, url.replace("a%20b", "other"), url + "&username=root", url.replace("/files", "/contexts"):
        assert requests.get(wrong, timeout=60).status_code == 401
    assert requests.post(url, data=b"x", timeout=60).status_code == 401


def test_ports_are_public_only_where_the_policy_allows_it(fleet, keyed, sandbox):
    def status(**headers):
        return requests.get(fleet.url, headers={"Host": sandbox.get_host(8000), **headers}, timeout=60).status_code

    sandbox.commands.run("python3 -m http.server 8000", background=True, timeout=0)
    wait_until(lambda: status(**{"E2B-Traffic-Access-Token": sandbox.traffic_access_token}) == 200)
    assert status() == (403 if fleet is keyed else 200)
    if fleet is keyed:
        with pytest.raises(e2b.SandboxException, match="allow_public_ports"):
            e2b.Sandbox.create(network={"allow_public_traffic": True})


def test_network_options_only_narrow(builders, mirror, point_e2b):
    point_e2b(builders)
    fetch = f"curl -s {mirror}/package"
    with e2b.Sandbox.create(network={"allow_out": ["127.0.0.1"]}) as ungranted, pytest.raises(e2b.CommandExitException):
        ungranted.commands.run(fetch)
    with e2b.Sandbox.create(metadata={"sandfleet.network": "mirror"}, network={"deny_out": [e2b.ALL_TRAFFIC]}) as box:
        assert "denied" in box.commands.run(fetch).stdout
        box.update_network({})
        assert box.commands.run(fetch).stdout == "fetched"
