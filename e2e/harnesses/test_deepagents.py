"""deepagents on langchain-e2b, for a tenant who has no root."""

import asyncio
import re

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend
from e2b import AsyncSandbox, Sandbox
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_e2b import AsyncE2BSandbox, E2BSandbox


class ScriptedModel(BaseChatModel):
    """Makes one tool call for each step, which may be a function of the last message."""

    steps: list
    seen: list = []

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        self.seen.append(messages[-1].text)
        calls = []
        if self.steps:
            step = self.steps.pop(0)
            name, args = step(self.seen[-1]) if callable(step) else step
            calls.append({"name": name, "args": args, "id": f"call-{len(self.seen)}"})
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


@pytest.fixture(scope="module")
def fleet(start_fleet):
    with start_fleet("base,data,host", rules="allow_root = false") as fleet:
        yield fleet


@pytest.fixture(autouse=True)
def pointed(fleet, point_e2b):
    point_e2b(fleet)


def run(steps, prompt="go", template=None):
    """Returns the prompt and each tool's result, as the model got them."""
    model = ScriptedModel(steps=steps)
    with Sandbox.create(template) as sandbox:
        create_deep_agent(model, backend=E2BSandbox(sandbox=sandbox)).invoke({"messages": prompt})
    return model.seen


def read_evicted(offset):
    def step(notice):
        assert len(notice) < 5000
        path = re.search(r"(/tmp)?/(large_tool_results|conversation_history)/[\w.-]*\w", notice)[0]
        return "read_file", {"file_path": path, "offset": offset, "limit": 2}

    return step


LARGE_RESULT = [("execute", {"command": "seq 100000"}), read_evicted(54320)]


def test_every_file_tool_and_the_shell():
    path = "/home/user/src/sum.py"
    *_, ran, read, listed, globbed, found, failed = run(
        [
            ("write_file", {"file_path": path, "content": "print(6 + 7)  # é\n"}),
            ("edit_file", {"file_path": path, "old_string": "+", "new_string": "*"}),
            ("execute", {"command": "python3 src/sum.py"}),
            ("read_file", {"file_path": path}),
            ("ls", {"path": "/home/user/src"}),
            ("glob", {"pattern": "**/*.py", "path": "/home/user"}),
            ("grep", {"pattern": "6 * 7", "path": "/home/user"}),
            ("execute", {"command": "exit 3"}),
        ]
    )
    assert ran.startswith("42\n")
    assert "print(6 * 7)  # é" in read
    assert path in listed and "src/sum.py" in globbed and path in found
    assert "exit code 3" in failed


@pytest.mark.parametrize("image", ["base", "data", "host"])
def test_a_large_result_goes_to_a_file_that_the_model_reads(image):
    assert re.findall(r"\t(\d+)", run(LARGE_RESULT, template=image)[-1]) == ["54321", "54322"]


def test_a_large_result_is_evicted_by_the_async_back_end_too():
    async def scenario():
        async with await AsyncSandbox.create() as sandbox:
            await create_deep_agent(model, backend=AsyncE2BSandbox(sandbox=sandbox)).ainvoke({"messages": "go"})

    model = ScriptedModel(steps=LARGE_RESULT)
    asyncio.run(scenario())
    assert re.findall(r"\t(\d+)", model.seen[-1]) == ["54321", "54322"]


def test_an_image_without_the_folders_can_use_another_root():
    model = ScriptedModel(steps=LARGE_RESULT)
    with Sandbox.create() as sandbox:
        backend = CompositeBackend(E2BSandbox(sandbox=sandbox), {}, artifacts_root="/tmp")
        create_deep_agent(model, backend=backend).invoke({"messages": "go"})
    assert "/tmp/large_tool_results/" in model.seen[-2]
    assert re.findall(r"\t(\d+)", model.seen[-1]) == ["54321", "54322"]


def test_a_large_prompt_goes_to_a_file_that_the_model_reads():
    prompt = "".join(f"line {n}\n" for n in range(30000))
    assert "line 12345\n" in run([read_evicted(12345)], prompt)[-1]
