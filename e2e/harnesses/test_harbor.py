"""`harbor run --env e2b` with its agent Terminus 2, on a task that has a Dockerfile."""

import http.server
import json
import pathlib
import re
import shutil
import subprocess
import sys
import tarfile
import threading

import pytest

SOLUTION = "echo $(( ($(paste -sd+ numbers.txt)) * FACTOR )) | tee /etc/answer | sed \"s|^|$(id -un) in $PWD: |\"\n"


@pytest.fixture(scope="module")
def tmux(mirror, tmp_path_factory):
    """Terminus needs tmux. This puts the host's on the mirror, with its libraries, so that no build needs Debian's."""
    program = shutil.which("tmux")
    libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", program], text=True))
    launcher = tmp_path_factory.mktemp("tmux") / "tmux"
    launcher.write_text('#!/bin/sh\nd=/usr/local/bin/tmux.d\nexec $d/ld-* --library-path $d $d/tmux "$@"\n')
    launcher.chmod(0o755)
    (served,) = tmp_path_factory.getbasetemp().glob("mirror[0-9]*")
    with tarfile.open(served / "tmux.tar", "w", dereference=True) as archive:
        archive.add(launcher, "tmux")
        for path in [program, *libraries]:
            archive.add(path, "tmux.d/" + pathlib.Path(path).name)


@pytest.fixture(scope="module")
def fleet(start_fleet, mirror, tmux):
    rules = 'allow_builds = true\nallow_root = true\nnetworks = ["mirror"]\ne2b_network = "mirror"'
    with start_fleet("base", rules=rules, networks=f'network "mirror" {{ allow = ["{mirror}"] }}') as fleet:
        yield fleet


class ScriptedModel(http.server.BaseHTTPRequestHandler):
    """Answers OpenAI's chat call: first with the server's keystrokes, and from then on that the task is done."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        self.server.seen.append(messages[-1]["content"])
        commands = [{"keystrokes": self.server.keystrokes, "duration": 1}] if len(messages) == 1 else []
        turn = json.dumps({"analysis": "", "plan": "", "commands": commands, "task_complete": not commands})
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": turn}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "1", "model": "scripted", "choices": [choice]}).encode())


@pytest.fixture
def model():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        server.seen, server.keystrokes = [], SOLUTION
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def trial(fleet, point_e2b, mirror, model, tmp_path, monkeypatch):
    """Runs the task, with more lines for its task.toml and its Dockerfile, and returns the trial's result."""
    point_e2b(fleet)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")

    def run(settings="", steps=""):
        task = shutil.copytree(pathlib.Path(__file__).with_name("harbor-task"), tmp_path / "task")
        for name, more in {"task.toml": settings, "environment/Dockerfile": steps, "tests/test.sh": ""}.items():
            (task / name).write_text((task / name).read_text().replace("MIRROR", mirror) + more)
        command = [pathlib.Path(sys.executable).with_name("harbor"), "run", "--env", "e2b", "--path", task, "--yes"]
        command += ["--agent", "terminus-2", "--model", "openai/scripted", "--ak", "record_terminal_session=false"]
        command += ["--ak", f"api_base=http://127.0.0.1:{model.server_port}"]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
        assert fleet.api("GET", "/v1/sessions").json()["sessions"] == []
        (result,) = tmp_path.glob("jobs/*/*/result.json")
        return json.loads(result.read_text())

    return run


def rewards(result):
    assert result["exception_info"] is None
    return result["verifier_result"]["rewards"]


def test_an_agent_solves_a_task_as_root(trial, model):
    assert rewards(trial()) == {"solved": 1, "online": 1}
    assert "root in /app: 42" in "".join(model.seen)


def test_a_wrong_answer_scores_nothing_and_a_task_can_refuse_the_network(trial, model):
    model.keystrokes = "echo 41 >/etc/answer\n"
    assert rewards(trial('network_mode = "no-network"\n')) == {"solved": 0, "online": 0}


def test_a_task_opens_the_network_for_its_verifier_alone(trial, model, mirror):
    model.keystrokes = f"curl -fsS http://{mirror}/package || {SOLUTION}"
    settings = 'network_mode = "no-network"\n[verifier]\nnetwork_mode = "public"\n'
    assert rewards(trial(settings)) == {"solved": 1, "online": 1}


def test_a_failed_build_is_the_trials_error(trial):
    error = trial(steps="RUN echo $((6 * 7)) is missing; exit 1\n")["exception_info"]
    assert error["exception_type"] == "SandboxBuildFailedError"
    assert "42 is missing" in error["exception_message"]
