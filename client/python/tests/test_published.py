"""What users copy: the install commands, the examples in the docs, and the JSON Schema."""

import json
import os
import re
import shutil
import subprocess
import sys

import httpx
import jsonschema
import pytest
from conftest import ROOT

PACKAGE = ROOT / "client/python"


def python(*args, cwd, fleet=("", ""), path=PACKAGE / "src"):
    env = {**os.environ, "PYTHONPATH": str(path), "SANDFLEET_URL": fleet[0], "SANDFLEET_API_KEY": fleet[1]}
    done = subprocess.run([sys.executable, *args], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_csv_example(keyed, tmp_path):
    printed = python(ROOT / "docs/examples/explore_csv.py", cwd=tmp_path, fleet=keyed)
    assert re.search(r"\(8, 3\).*KeyError.*north +550.*south +335", printed, re.DOTALL)
    assert (tmp_path / "revenue.png").read_bytes().startswith(b"\x89PNG")


def test_coding_agent_example(keyless, tmp_path):
    printed = python(ROOT / "docs/examples/coding_agent.py", cwd=tmp_path, fleet=keyless)
    assert printed == "passing at first: 1\npassing in each fork: [2, 3, 1]\non a clean copy: ok\n"
    assert (tmp_path / "stats.py").read_text() == "from statistics import median\n"


@pytest.mark.parametrize("page", ["clients.md", "guides/data-agents.md", "guides/rl-rewards.md"])
def test_the_snippets_print_what_their_comments_say(page, keyless, tmp_path):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))
    promised = re.findall(r"  # prints (.*)", code)
    assert promised
    assert [line for line in python("-c", code, cwd=tmp_path, fleet=keyless).splitlines() if line] == promised


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install(source, keyless, tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(PACKAGE, clone / "client/python", ignore=shutil.ignore_patterns("build", "*.egg-info", ".*"))
    if source == "wheel":
        python("-m", "pip", "wheel", "--no-deps", clone / "client/python", cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            subprocess.run(git + step, check=True, capture_output=True)
        requirement = f"git+{clone.as_uri()}#subdirectory=client/python"
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--target", site, requirement, cwd=tmp_path, path=site)
    code = "import sandfleet; print(sandfleet.__file__, sandfleet.Client().run('print(42)').stdout)"
    assert python("-c", code, cwd=tmp_path, fleet=keyless, path=site) == f"{site}/sandfleet/__init__.py 42\n\n"
    assert (site / "sandfleet/py.typed").exists()


def test_real_answers_fit_the_schema(keyless):
    published = json.loads((ROOT / "schema/sandfleet.schema.json").read_text())

    def fits(name, value):
        jsonschema.validate(value, {**published, "$ref": f"#/$defs/{name}"})
        return value

    with httpx.Client(base_url=keyless[0] + "/v1", timeout=60, trust_env=False) as http:
        job = {"code": "open('a', 'w'); print(input())", "collect": ["a"], "cases": [{"stdin": "1"}, {}]}
        fits("Result", http.post("/executions", json=job).json())
        graded = {"language": "c", "code": "int main() {}", "cases": [{"expected": "1"}, {}], "stop_on_failure": True}
        assert fits("Result", http.post("/executions", json=fits("Request", graded)).json())["passed"] == 0
        fits("Result", http.post("/executions?wait=false", json=job).json())
        stream = http.post("/executions", json=job, headers={"Accept": "text/event-stream"}).text
        assert [fits("Event", json.loads(data)) for data in re.findall(r"^data: (.*)", stream, re.MULTILINE)]
        fits("Error", http.get("/executions/none").json()["error"])
        fits("Fleet", http.get("/fleet").json())
        session = "/sessions/" + fits("Session", http.post("/sessions").json())["id"]
        fits("FileInfo", http.put(session + "/files/a", content=b"a").json())
        snapshot = fits("Snapshot", http.post(session + "/snapshots").json())
        assert http.delete("/snapshots/" + snapshot["id"]).status_code == 204
        fits("Session", http.post(session + "/pause").json())
        assert http.delete(session).status_code == 204
