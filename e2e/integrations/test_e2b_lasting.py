import datetime

import e2b
import pytest
from conftest import wait_until
from e2b import Sandbox, SandboxState


@pytest.fixture(autouse=True)
def pointed(keyless, point_e2b):
    point_e2b(keyless)


def state(sandbox):
    return sandbox.get_info().state


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.datetime.now(datetime.timezone.utc)).total_seconds()


def test_a_paused_sandbox_outlives_its_timeout_and_waits_for_connect():
    with Sandbox.create(timeout=100) as sandbox:
        sandbox.files.write("kept", "yes")
        assert sandbox.pause() and not sandbox.pause()
        assert not sandbox.is_running() and seconds_left(sandbox) > 86400
        paused = Sandbox.list(query=e2b.SandboxQuery(state=[SandboxState.PAUSED])).next_items()
        assert sandbox.sandbox_id in [info.sandbox_id for info in paused]
        with pytest.raises(e2b.TimeoutException, match="it is paused"):
            sandbox.files.read("kept")
        assert sandbox.connect(timeout=50).files.read("kept") == "yes"
        assert seconds_left(sandbox) <= 50


def test_a_timeout_pauses_a_busy_sandbox_and_a_call_resumes_it():
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        sandbox.commands.run("echo yes >kept")
        sandbox.commands.run("sleep 600", background=True, timeout=0)
        sandbox.set_timeout(0)
        wait_until(lambda: state(sandbox) == SandboxState.PAUSED)
        sandbox.set_timeout(100)
        assert not sandbox.is_running()
        assert sandbox.files.read("kept") == "yes\n"
        assert state(sandbox) == SandboxState.RUNNING and 50 < seconds_left(sandbox) <= 100


def test_snapshots_and_forks():
    with Sandbox.create() as sandbox:
        sandbox.files.write("word", "before")
        snapshot = sandbox.create_snapshot(name="prepared")
        sandbox.files.write("word", "after")
        for template in snapshot.snapshot_id, "prepared":
            with Sandbox.create(template) as copy:
                assert copy.files.read("word") == "before"
        assert [found.names for found in Sandbox.list_snapshots(sandbox.sandbox_id).next_items()] == [["prepared"]]
        assert Sandbox.delete_snapshot(snapshot.snapshot_id) and not Sandbox.delete_snapshot(snapshot.snapshot_id)

        forks = sandbox.fork(count=2, timeout=40)
        assert [fork.files.read("word") for fork in forks] == ["after"] * 2 and seconds_left(forks[0]) <= 40
        assert len({box._envd_access_token for box in [sandbox, *forks]}) == 3
        for fork in forks:
            fork.kill()


def test_metrics():
    with Sandbox.create() as sandbox:
        sandbox.files.write("big", b"x" * (8 << 20))
        sandbox.commands.run("sync big; yes >/dev/null &")
        (metric,) = sandbox.get_metrics()
        assert metric.cpu_used_pct > 0 and metric.mem_used < metric.mem_total == 512 << 20
        assert 8 << 20 <= metric.disk_used < metric.disk_total
        assert sandbox.get_metrics(end=datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone.utc)) == []


def test_a_commands_timeout_does_not_resume_its_sandbox():
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as sandbox:
        sandbox.commands.run("sleep 600", background=True, timeout=2)
        sandbox.pause(keep_memory=False)
        with Sandbox.create() as clock, pytest.raises(e2b.TimeoutException):
            clock.commands.run("sleep 600", timeout=3)
        assert state(sandbox) == SandboxState.PAUSED
