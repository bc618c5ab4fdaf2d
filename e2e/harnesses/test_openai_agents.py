"""The OpenAI Agents SDK's E2B sandbox, for a tenant who has no root."""

import asyncio
import http.client
import re

import pytest
from agents import RunConfig, Runner
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import LocalSnapshotSpec, Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from agents.sandbox.errors import WorkspaceStartError
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from integrations.conftest import wait_until


@pytest.fixture(scope="module")
def fleet(start_fleet):
    with start_fleet("base", rules="allow_root = false\nallow_public_ports = true") as fleet:
        yield fleet


@pytest.fixture(autouse=True)
def pointed(fleet, point_e2b, monkeypatch, tmp_path):
    point_e2b(fleet)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))  # The SDK keeps each workspace there after a run.


def shell(cmd, **options):
    return [function_call("exec_command", {"cmd": cmd, **options}, call_id=f"call-{hash(cmd)}")]


def outputs(call):
    return [item["output"] for item in call.input if item.get("type", "").endswith("_output")]


async def run(steps, manifest=None, **sandbox):
    """Returns what the tools told the model."""
    model = ScriptedModel([*steps, [assistant_message("done")]])
    agent = SandboxAgent(name="scripted", model=model, default_manifest=manifest)
    result = await Runner.run(agent, "go", run_config=RunConfig(sandbox=SandboxRunConfig(**sandbox)))
    assert result.final_output == "done"
    return outputs(model.calls[-1])


def on_defaults(sandbox_type="e2b"):
    return {"client": E2BSandboxClient(), "options": E2BSandboxClientOptions(sandbox_type)}


def state_of(fleet, session):
    return fleet.api("GET", "/v1/sessions/" + session.state.sandbox_id).json()["state"]


@pytest.mark.parametrize("sandbox_type", ["e2b", "e2b_code_interpreter"])
def test_an_agent_edits_and_runs_its_workspace(fleet, sandbox_type):
    before = fleet.api("GET", "/v1/sessions").json()
    manifest = Manifest(entries={"src/sum.py": File(content=b"print(6 + 7)\n")})
    patch = "*** Begin Patch\n*** Update File: src/sum.py\n@@\n-print(6 + 7)\n+print(6 * 7)\n*** End Patch\n"
    edit = [{"type": "custom_tool_call", "name": "apply_patch", "call_id": "edit", "input": patch}]
    steps = [edit, shell("pwd; id -un; python3 src/sum.py"), shell("echo broken >&2; exit 3")]
    _, ran, failed = asyncio.run(run(steps, manifest, **on_defaults(sandbox_type)))
    assert "/workspace\nuser\n42\n" in ran
    assert "exited with code 3" in failed and "broken" in failed
    assert fleet.api("GET", "/v1/sessions").json() == before


def test_a_workspace_that_the_image_lacks_needs_root_in_the_policy(start_fleet, point_e2b):
    def work():
        steps = [shell("touch new && stat -c '%U in %n' $PWD")]
        return asyncio.run(run(steps, Manifest(root="/srv/project"), **on_defaults()))

    with pytest.raises(WorkspaceStartError):
        work()
    with start_fleet("base") as with_root:
        point_e2b(with_root)
        assert "user in /srv/project" in work()[0]


def test_an_agent_types_into_a_terminal():
    def keys(call):
        session_id = int(re.search(r"session ID (\d+)", outputs(call)[0])[1])
        arguments = {"session_id": session_id, "chars": "21\nexit\n", "yield_time_ms": 30000}
        return [function_call("write_stdin", arguments, call_id="keys")]

    ask = shell("read n; echo twice $((n * 2)) in $(stty size) at $PWD", tty=True, yield_time_ms=500)
    screens = asyncio.run(run([ask, ModelStep.respond(keys)], **on_defaults()))
    assert "twice 42 in 24 80 at /workspace" in "".join(screens)


def test_an_exposed_port_serves_the_agents_server():
    def get(endpoint):
        connection = http.client.HTTPConnection("127.0.0.1", endpoint.port, timeout=60)
        connection.request("GET", "/page.txt", headers={"Host": f"{endpoint.host}:{endpoint.port}"})
        return connection.getresponse().read()

    async def scenario():
        options = E2BSandboxClientOptions("e2b", exposed_ports=(8000,))
        async with await E2BSandboxClient().create(options=options) as session:
            await run([shell("echo served >page.txt; python3 -m http.server 8000", yield_time_ms=250)], session=session)
            endpoint = await session.resolve_exposed_port(8000)
            assert (endpoint.host, endpoint.tls) == (f"8000-{session.state.sandbox_id}.localhost", False)
            await asyncio.to_thread(wait_until, lambda: get(endpoint) == b"served\n", 30)

    asyncio.run(scenario())


def test_a_sandbox_pauses_at_its_timeout_and_the_next_tool_call_resumes_it(fleet):
    async def scenario():
        async with await E2BSandboxClient().create(options=E2BSandboxClientOptions("e2b", timeout=3)) as session:
            await session.exec("echo kept >note")
            await asyncio.to_thread(wait_until, lambda: state_of(fleet, session) == "paused", 30)
            assert "kept" in (await run([shell("cat note")], session=session))[0]

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("options", "same_sandbox"),
    [({}, False), ({"workspace_persistence": "snapshot"}, False), ({"pause_on_exit": True}, True)],
    ids=["tar", "snapshot", "pause"],
)
def test_a_closed_session_resumes_with_its_workspace(tmp_path, options, same_sandbox):
    async def scenario():
        client, snapshot = E2BSandboxClient(), LocalSnapshotSpec(base_path=tmp_path)
        async with await client.create(options=E2BSandboxClientOptions("e2b", **options), snapshot=snapshot) as first:
            await first.exec("echo kept >note")
        first_id = first.state.sandbox_id
        async with await client.resume(first.state) as second:
            assert (await second.exec("cat note")).stdout == b"kept\n"
            assert (second.state.sandbox_id == first_id) == same_sandbox

    asyncio.run(scenario())
