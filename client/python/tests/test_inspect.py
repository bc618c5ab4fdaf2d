"""The provider for Inspect: Inspect's own checks of a sandbox, and whole evals with its mock model."""

import os
import subprocess
from contextlib import asynccontextmanager

import pytest
from conftest import BINARY, dev
from sandfleet import Client

pytest.importorskip("inspect_ai", reason="Inspect's provider is tested by `make test-inspect` and `make test-long`")

import anyio
import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironmentSpec, SandboxUnavailableError, SandboxUserUnsupportedError
from inspect_ai.util._sandbox.limits import override_max_exec_output_size
from inspect_ai.util._sandbox.self_check import *  # noqa: F403
from sandfleet.inspect import SandfleetConfig, SandfleetEnvironment

pytestmark = pytest.mark.anyio
MOCK = "mockllm/model"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def on_base(tmp_path_factory):
    if os.geteuid() != 0 or "\nbase " not in subprocess.check_output([BINARY, "image", "list"], text=True):
        pytest.skip("they need root's image base: run `make images` as root")
    with dev(tmp_path_factory.mktemp("base"), "--tiers", "process", "--image", "base") as url:
        yield url


@pytest.fixture(autouse=True)
def fleet(on_base, monkeypatch, tmp_path):
    monkeypatch.setenv("SANDFLEET_URL", on_base)
    monkeypatch.setenv("SANDFLEET_API_KEY", "")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    with Client() as client:
        yield client
        assert client.sessions() == []


@asynccontextmanager
async def opened():
    environments = await SandfleetEnvironment.sample_init("task", None, {})
    try:
        yield environments["default"]
    finally:
        await SandfleetEnvironment.sample_cleanup("task", None, environments, False)


@pytest.fixture
async def sandbox_env(fleet):
    async with opened() as environment:
        yield environment


def evaluate(folder, sandbox, command, target, **sample):
    """Returns the log of a model that runs the command, and answers with its output."""

    def model(messages, *_):
        if messages[-1].role == "tool":
            return ModelOutput.from_content(MOCK, messages[-1].text)
        return ModelOutput.for_tool_call(MOCK, "bash", {"command": command})

    task = inspect_ai.Task(
        dataset=[Sample("Use the shell.", target=target, **sample)],
        solver=[use_tools(bash(timeout=60)), generate()],
        scorer=includes(),
        sandbox=sandbox,
    )
    (log,) = inspect_ai.eval(task, get_model(MOCK, custom_outputs=model), log_dir=str(folder / "logs"), display="none")
    return log


def assert_correct(log):
    assert log.status == "success", log.error
    assert log.samples[0].scores["includes"].value == "C", log.samples[0].messages


@pytest.mark.parametrize("sandbox", ["sandfleet", SandboxEnvironmentSpec("sandfleet", SandfleetConfig(memory_mb=300))])
def test_an_eval(sandbox, tmp_path):
    command = "echo $(whoami) $(($(cat in/a) * $(cat b)))"
    assert_correct(evaluate(tmp_path, sandbox, command, "user 42", files={"in/a": "6"}, setup="echo 7 > b"))


@pytest.mark.parametrize(("last_line", "user"), [("", "root"), ("USER nobody", "nobody")])
def test_a_tasks_dockerfile_is_built(last_line, user, tmp_path):
    (tmp_path / "a").write_text("copied")
    (tmp_path / "Dockerfile").write_text(f"FROM base\nWORKDIR /app\nCOPY a .\nRUN chmod 777 .\n{last_line}")
    sandbox, target = ("sandfleet", str(tmp_path / "Dockerfile")), f"{user} /app copied given"
    assert_correct(evaluate(tmp_path, sandbox, "echo $(whoami) $PWD $(cat a) $(cat b)", target, files={"b": "given"}))


async def test_bad_configurations_name_their_cause(tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM base\nRUN echo $((6 * 7))th; false")
    with pytest.raises(RuntimeError, match="42th"):
        await SandfleetEnvironment.task_init("task", str(tmp_path / "Dockerfile"))
    with pytest.raises(ValueError, match="Compose"):
        await SandfleetEnvironment.task_init("task", "compose.yaml")


async def test_long_output_keeps_its_end(sandbox_env):
    with override_max_exec_output_size(12):
        assert (await sandbox_env.exec(["seq", "500000"])).stdout == "9999\n500000\n"


async def test_input_is_written_while_output_is_read(sandbox_env):
    text = "é" * 2_000_000
    assert (await sandbox_env.exec(["cat"], input=text, timeout=60)).stdout == text
    assert (await sandbox_env.exec(["head", "-c", "2"], input=text, timeout=60)).stdout == "é"


async def test_a_server_outlives_its_command(sandbox_env):
    pid = (await sandbox_env.exec(["sh", "-c", "sleep 600 & echo $!"], timeout=20)).stdout.strip()
    assert (await sandbox_env.exec(["sh", "-c", f"kill {pid}"])).success


async def test_a_missing_program_or_folder_is_a_failed_result(sandbox_env):
    assert (await sandbox_env.exec(["nothing"])).returncode == 127
    assert "nowhere" in (await sandbox_env.exec(["true"], cwd="nowhere")).stderr


async def test_cancelling_kills_the_command(sandbox_env):
    with anyio.move_on_after(0.5):
        await sandbox_env.exec(["sleep", "600"])
    (command,) = await sandbox_env.session.commands()
    assert (await sandbox_env.session.attach_command(command.pid).wait()).signal == "SIGKILL"


async def test_a_session_that_is_gone_is_unavailable(sandbox_env):
    await SandfleetEnvironment.cli_cleanup(None)
    with pytest.raises(SandboxUnavailableError):
        await sandbox_env.exec(["true"])
    with pytest.raises(SandboxUnavailableError):
        await sandbox_env.read_file("a")


async def test_a_tenant_without_root(keyed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("SANDFLEET_URL", keyed[0])
        patch.setenv("SANDFLEET_API_KEY", keyed[1])
        async with opened() as environment:
            assert (await environment.exec(["whoami"])).stdout == "user\n"
            with pytest.raises(SandboxUserUnsupportedError, match="allow_root"):
                await environment.exec(["whoami"], user="root")
