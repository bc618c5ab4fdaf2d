import asyncio
import concurrent.futures
import datetime
import uuid
from collections.abc import Callable

import e2b
import pytest
import requests
from conftest import KEYS, Fleet, run_node_tests, wait_until
from e2b_code_interpreter import AsyncSandbox, Sandbox


def seconds_left(sandbox):
    return (sandbox.get_info().end_at - datetime.datetime.now(datetime.timezone.utc)).total_seconds()


def test_create_connect_and_kill(fleet, point_e2b):
    point_e2b(fleet)
    sandbox = Sandbox.create(timeout=1000, metadata={"owner": "ada"}, memory_mb=600)
    sandbox.run_code("x = 41")
    info = sandbox.get_info()
    assert (info.metadata, info.memory_mb, info.template_id) == ({"owner": "ada"}, 600, "code-interpreter-v1")

    again = Sandbox.connect(sandbox.sandbox_id)
    assert again.run_code("x + 1").text == "42"
    assert 900 < seconds_left(again) <= 1000, "connecting must not shorten a life"

    assert sandbox.is_running() and sandbox.kill()
    assert not sandbox.is_running() and not sandbox.kill()
    for call in (lambda: sandbox.run_code("x"), lambda: sandbox.files.read("a"), lambda: sandbox.commands.run("true")):
        with pytest.raises(e2b.TimeoutException, match="was not found"):
            call()
    with pytest.raises(e2b.NotFoundException):
        Sandbox.connect(sandbox.sandbox_id)


def test_set_timeout_lengthens_and_shortens(sandbox):
    sandbox.set_timeout(5000)
    assert 4900 < seconds_left(sandbox) <= 5000
    sandbox.set_timeout(0)
    wait_until(lambda: not sandbox.is_running())


def test_killing_page_by_page_misses_no_sandbox(fleet, point_e2b):
    point_e2b(fleet)
    metadata = {"run &=%é": f"{uuid.uuid4()} +/%20"}
    with Sandbox.create():
        created = [Sandbox.create(metadata=metadata).sandbox_id for _ in range(3)]
        pages, killed = Sandbox.list(query=e2b.SandboxQuery(metadata=metadata), limit=2), []
        while pages.has_next:
            killed += [info.sandbox_id for info in pages.next_items() if Sandbox.kill(info.sandbox_id)]
    assert killed == created[::-1]


def test_an_idempotency_key_gives_one_sandbox_even_at_once(keyless, second_dispatcher, point_e2b):
    point_e2b(keyless)
    with concurrent.futures.ThreadPoolExecutor(6) as calls:
        urls = [keyless.url, second_dispatcher.url] * 3
        made = list(calls.map(lambda url: Sandbox.create(idempotency_key="once", api_url=url), urls))
    assert len({sandbox.sandbox_id for sandbox in made}) == 1
    assert made[-1].commands.run("echo 1").stdout == "1\n"
    made[0].kill()


def test_any_dispatcher_serves_a_sandbox(keyless, second_dispatcher, point_e2b):
    point_e2b(keyless)
    with Sandbox.create(sandbox_url=second_dispatcher.url) as sandbox:
        context = sandbox.create_code_context()
        sandbox.run_code("x = 7", context=context)
        command = sandbox.commands.run("sleep 60", background=True)
        other = Sandbox.connect(sandbox.sandbox_id)
        assert other.run_code("x", context=context).text == "7"
        assert other.commands.kill(command.pid)


def test_tenants_and_sandboxes_are_kept_apart(keyed, point_e2b):
    point_e2b(keyed)
    rival = {"api_key": KEYS["rival"]}
    with pytest.raises(e2b.AuthenticationException, match="E2B_API_KEY"):
        Sandbox.create(api_key="e2b_" + "00" * 20)
    with Sandbox.create() as mine, Sandbox.create() as sibling, Sandbox.create(**rival) as theirs:
        assert [info.sandbox_id for info in Sandbox.list(**rival).next_items()] == [theirs.sandbox_id]
        assert not Sandbox.kill(mine.sandbox_id, **rival)
        with pytest.raises(e2b.NotFoundException):
            Sandbox.connect(mine.sandbox_id, **rival)

        def status(path, header, token):
            headers = {"E2b-Sandbox-Id": mine.sandbox_id, header: token}
            return requests.get(keyed.url + path, headers=headers, timeout=60).status_code

        for path, header in (("/health", "X-Access-Token"), ("/contexts", "E2B-Traffic-Access-Token")):
            assert status(path, header, mine.traffic_access_token) in (200, 204)
            assert status(path, header, "") == 401
            for token in (sibling.traffic_access_token, theirs.traffic_access_token, "acme", "acme.", "nobody.x"):
                assert status(path, header, token) == 502
        assert status("/files?path=/etc/passwd", "X-Access-Token", mine.traffic_access_token) == 502


def test_policy_applies(keyed, point_e2b):
    point_e2b(keyed)
    with pytest.raises(e2b.SandboxException, match="max_limits.memory_mb"):
        Sandbox.create(memory_mb=4096)
    with pytest.raises(e2b.SandboxException, match="not granted"):
        Sandbox.create(metadata={"sandfleet.network": "github"})


def test_the_rest_is_not_supported(sandbox):
    for call in (
        lambda: Sandbox.create(network={"rules": {"example.com": [{"transform": {"headers": {"A": "b"}}}]}}),
        lambda: sandbox.files.read("a", user="postgres"),
        lambda: sandbox.commands.run("id", user="postgres"),
        lambda: sandbox.create_code_context(language="cobol"),
    ):
        with pytest.raises(e2b.SandboxException, match="not supported"):
            call()
    assert "not supported" in sandbox.run_code("1", language="cobol").error.value
    assert sandbox.run_code("console.log(1 as number)", language="ts").logs.stdout == ["1\n"]
    assert "cell.ts" in sandbox.run_code("let = = ;", language="ts").error.traceback


def test_root_where_the_policy_allows_it(keyless: Fleet, point_e2b: Callable[[Fleet], None]) -> None:
    point_e2b(keyless)
    with Sandbox.create() as sandbox:
        assert sandbox.commands.run("id -u", user="root").stdout == "0\n"
        sandbox.files.write("/etc/note", "kept", user="root")
        assert sandbox.commands.run("stat -c %u /etc/note").stdout == "0\n"
        with pytest.raises(e2b.SandboxException, match="(?i)permission"):
            sandbox.files.remove("/etc/note")
        sandbox.files.remove("/etc/note", user="root")
        assert not sandbox.files.exists("/etc/note")


def test_root_where_the_policy_refuses_it(keyed: Fleet, point_e2b: Callable[[Fleet], None]) -> None:
    point_e2b(keyed)
    with Sandbox.create() as sandbox:
        with pytest.raises(e2b.SandboxException, match="allow_root"):
            sandbox.commands.run("id", user="root")
        with pytest.raises(e2b.SandboxException, match="allow_root"):
            sandbox.files.write("a", "", user="root")


def test_the_async_sdk(fleet, point_e2b):
    async def use():
        async with await AsyncSandbox.create() as sandbox:
            await sandbox.files.write("n.txt", "6")
            cell = sandbox.run_code("int(open('n.txt').read()) * 7")
            execution, command = await asyncio.gather(cell, sandbox.commands.run("cat n.txt"))
            return execution.text, command.stdout

    point_e2b(fleet)
    assert asyncio.run(use()) == ("42", "6")


def test_the_javascript_sdk(fleet, point_e2b):
    point_e2b(fleet)
    run_node_tests("e2b.test.mjs")
