import asyncio
import base64

import pytest
import requests
from sandbox_fusion import RunCodeRequest, RunJupyterRequest, run_code, run_code_async, run_jupyter


def endpoint(fleet, key=None):
    return fleet.url.replace("://", f"://sandfleet:{key or fleet.key}@")


def run(fleet, code, language="python", **fields):
    return run_code(RunCodeRequest(code=code, language=language, **fields), endpoint(fleet), max_attempts=1)


def post_as_verl(url, code, **fields):
    """Sends what verl's reward code sends: no key in a header, a memory limit, and maybe a null stdin."""
    body = {"compile_timeout": 30, "run_timeout": 30, "code": code, "stdin": None, "memory_limit_MB": 1024}
    body |= {"language": "python", "files": {}, "fetch_files": [], **fields}
    return requests.post(url + "/run_code", json=body, timeout=70)


def test_a_script_prints_only_its_output(fleet):
    response = run(fleet, "print(sum(map(int, input().split())))\n'no echo'", stdin="20 22")
    assert (response.status, response.compile_result) == ("Success", None)
    result = response.run_result
    assert (result.status, result.return_code, result.stdout, result.stderr) == ("Finished", 0, "42\n", "")
    assert result.execution_time > 0
    assert run(fleet, "echo hi", "bash").run_result.stdout == "hi\n"


def test_the_async_client(fleet):
    request = RunCodeRequest(code="print(1)", language="python")
    assert asyncio.run(run_code_async(request, endpoint(fleet), max_attempts=1)).run_result.stdout == "1\n"


def test_files_go_in_and_come_out(fleet):
    files = {"in/a.txt": base64.b64encode(b"abc").decode(), "skipped": None}
    code = "cp in/a.txt 'out[1]*.txt'; touch empty out1x.txt; test ! -e skipped"
    response = run(fleet, code, "bash", files=files, fetch_files=["./out[1]*.txt", "empty", "missing"])
    assert (response.status, response.files) == ("Success", {"./out[1]*.txt": files["in/a.txt"], "empty": ""})


@pytest.mark.parametrize(
    ("code", "fields", "verdict"),
    [
        ("", {}, ("Success", "Finished", 0)),
        ("1 / 0", {}, ("Failed", "Finished", 1)),
        ("import os; os.abort()", {}, ("Failed", "Finished", 134)),
        ("while True: pass", {"run_timeout": 0.2}, ("Failed", "TimeLimitExceeded", None)),
        ("x = b'x' * (300 << 20)", {"memory_limit_MB": 64}, ("Failed", "Finished", 137)),
        ("pass", {"memory_limit_MB": -1}, ("Success", "Finished", 0)),
    ],
)
def test_the_verdicts_that_verl_scores(fleet, code, fields, verdict):
    answer = post_as_verl(endpoint(fleet), code, **fields).json()
    assert (answer["status"], answer["run_result"]["status"], answer["run_result"]["return_code"]) == verdict


def test_a_compiled_language(fleet):
    code = '#include <cstdio>\nint main() { int n; scanf("%d", &n); printf("%d", n + 1); }'
    response = run(fleet, code, "cpp", stdin="41", compile_timeout=120)
    assert (response.status, response.compile_result.return_code, response.run_result.stdout) == ("Success", 0, "42")
    response = run(fleet, "int main() { oops }", "cpp", compile_timeout=120)
    assert (response.status, response.compile_result.return_code, response.run_result) == ("Failed", 1, None)
    assert "oops" in response.compile_result.stderr
    assert run(fleet, code, "cpp", compile_timeout=0.001).compile_result.status == "TimeLimitExceeded"


def test_what_sandboxfusion_does_for_a_language(fleet):
    assert run(fleet, "\n  echo 1;", "php").run_result.stdout == "1"
    assert run(fleet, "cat(2)", "R").run_result.stdout == "2"
    response = run(fleet, "let = = ;", "typescript")
    assert (response.status, response.compile_result, response.run_result.return_code) == ("Failed", None, 1)
    assert run(fleet, "import os\nos._exit(0)", "pytest").run_result.return_code == 1


def test_absolute_paths_are_fetched(keyless, keyed):
    response = run(keyless, "echo -n a >/tmp/a; echo -n b >/mnt/b", "bash", fetch_files=["/tmp/a", "/mnt/b", "/no"])
    assert response.files == {"/tmp/a": "YQ==", "/mnt/b": "Yg=="}
    assert "/etc/hostname" in run(keyed, "", fetch_files=["/etc/hostname"]).files


def test_a_notebook(fleet):
    cells = ["n = int(open('n').read())", "n + 1", "1 / 0", "print(n); open('out', 'w').close()"]
    request = RunJupyterRequest(cells=cells, files={"n": "NDE="}, fetch_files=["out", "missing"])
    response = run_jupyter(request, endpoint(fleet), max_attempts=1)
    _, shown, raised, printed = response.cells
    assert (response.status, response.files, printed.stdout) == ("Success", {"out": ""}, "41\n")
    assert shown.display[0]["text/plain"] == "42"
    assert (raised.error[0]["ename"], raised.stderr) == ("ZeroDivisionError", "")
    body = {"cells": ["while True: pass", "1"], "total_timeout": 0.2}
    late = requests.post(endpoint(fleet) + "/run_jupyter", json=body, timeout=60).json()
    assert (late["status"], late["driver"]["status"], len(late["cells"])) == ("Failed", "TimeLimitExceeded", 1)


def test_a_long_answer_is_whole(fleet):
    answer = post_as_verl(endpoint(fleet), "print('7' * 3_000_000)").json()
    assert answer["run_result"]["stdout"].count("7") == 3_000_000


def test_refusals_say_what_to_do(keyed):
    for url, fields, status, says in (
        (keyed.url, {}, 401, "in the URL"),
        (endpoint(keyed, "wrong"), {}, 401, "in the URL"),
        (endpoint(keyed), {"language": "csharp"}, 400, "not in the image"),
        (endpoint(keyed), {"run_timeout": 0}, 400, "run_timeout"),
        (endpoint(keyed), {"stdin": 5}, 400, "stdin"),
        (endpoint(keyed), {"files": {"../x": ""}}, 400, "../x"),
        (endpoint(keyed), {"memory_limit_MB": 4096}, 403, "max_limits.memory_mb"),
    ):
        response = post_as_verl(url, "pass", **fields)
        assert response.status_code == status and says in response.json()["message"], response.text
    assert "not supported" in requests.post(endpoint(keyed) + "/submit", json={}, timeout=60).text
