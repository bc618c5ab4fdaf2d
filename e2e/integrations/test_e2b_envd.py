import io
import os

import e2b
import pytest
from conftest import wait_until


def test_every_form_of_upload_reads_back(sandbox):
    data = os.urandom(3 << 20)
    for content, options in ((data, {}), (io.BytesIO(data), {}), (data, {"gzip": True})):
        assert sandbox.files.write("a b/é?#%.bin", content, **options).path == "/home/user/a b/é?#%.bin"
        assert sandbox.files.read("~/a b/é?#%.bin", format="bytes") == data
        sandbox.files.remove("a b")
    written = sandbox.files.write_files([{"path": 'd/"1".txt', "data": "é"}, {"path": "/tmp/two", "data": ""}])
    assert [info.path for info in written] == ['/home/user/d/"1".txt', "/tmp/two"]
    assert (sandbox.files.read('d/"1".txt'), sandbox.files.read("/tmp/two")) == ("é", "")


def test_folders(sandbox):
    assert sandbox.files.make_dir("top/inner") and not sandbox.files.make_dir("top/inner")
    sandbox.files.write("top/inner/a.txt", "abc")
    moved = sandbox.files.rename("top/inner/a.txt", "top/inner/b.txt")
    assert (moved.name, moved.size, moved.type) == ("b.txt", 3, e2b.FileType.FILE)
    assert [(entry.name, entry.type) for entry in sandbox.files.list("top")] == [("inner", e2b.FileType.DIR)]
    assert [entry.name for entry in sandbox.files.list("top", depth=2)] == ["inner", "b.txt"]
    sandbox.files.remove("top")
    sandbox.files.remove("top")
    assert not sandbox.files.exists("top")
    for call in (sandbox.files.read, sandbox.files.list, sandbox.files.get_info):
        with pytest.raises(e2b.FileNotFoundException):
            call("top")


def test_a_full_disk_is_named(keyless, point_e2b):
    point_e2b(keyless)
    with e2b.Sandbox.create(metadata={"sandfleet.disk_mb": "1"}) as sandbox, pytest.raises(e2b.NotEnoughSpaceException):
        sandbox.files.write("big", b"x" * (2 << 20))


def test_commands(sandbox):
    result = sandbox.commands.run("echo $FROM_SANDBOX$OWN $PWD; echo é >&2", envs={"OWN": "o"}, cwd="/tmp")
    assert (result.stdout, result.stderr, result.exit_code) == ("so /tmp\n", "é\n", 0)
    with pytest.raises(e2b.CommandExitException) as failure:
        sandbox.commands.run("echo partial; exit 3")
    assert (failure.value.exit_code, failure.value.stdout) == (3, "partial\n")
    with pytest.raises(e2b.SandboxException, match="missing"):
        sandbox.commands.run("true", cwd="missing")


def test_a_command_that_outruns_its_reader_loses_nothing(keyless, point_e2b):
    point_e2b(keyless)
    with e2b.Sandbox.create() as sandbox:
        assert len(sandbox.commands.run("yes | head -c 12000000").stdout) == 12_000_000


def test_a_background_command_outlives_its_handle(sandbox):
    first = sandbox.commands.run("tr a-z A-Z", background=True, stdin=True)
    first.disconnect()
    assert [(process.pid, process.args[-1]) for process in sandbox.commands.list()] == [(first.pid, "tr a-z A-Z")]
    second = sandbox.commands.connect(first.pid)
    second.send_stdin("a")
    sandbox.commands.stream_input(first.pid, ["b", b"c"])
    second.close_stdin()
    assert second.wait().stdout == "ABC"
    with pytest.raises(e2b.NotFoundException):
        sandbox.commands.connect(first.pid)


def test_kill_and_timeout_end_a_command(sandbox):
    command = sandbox.commands.run("sleep 600", background=True, timeout=0)
    assert command.kill()
    with pytest.raises(e2b.CommandExitException) as failure:
        command.wait()
    assert (failure.value.exit_code, failure.value.error) == (-1, "signal: killed")
    assert not command.kill()
    with pytest.raises(e2b.TimeoutException):
        sandbox.commands.run("sleep 600", timeout=1)
    wait_until(lambda: not sandbox.commands.list())
