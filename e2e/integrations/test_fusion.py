import asyncio
import base64

import pytest
import requests
from sandbox_fusion import RunCodeRequest, run_code, run_code_async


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


def test_a_long_answer_is_whole(fleet):
    answer = post_as_verl(endpoint(fleet), "print('7' * 3_000_000)").json()
    assert answer["run_result"]["stdout"].count("7") == 3_000_000


def test_refusals_say_what_to_do(keyed):
    for url, fields, status, says in (
        (keyed.url, {}, 401, "in the URL"),
        (endpoint(keyed, "wrong"), {}, 401, "in the URL"),
        (endpoint(keyed), {"language": "cpp"}, 400, "not supported"),
        (endpoint(keyed), {"run_timeout": 0}, 400, "run_timeout"),
        (endpoint(keyed), {"stdin": 5}, 400, "stdin"),
        (endpoint(keyed), {"files": {"../x": ""}}, 400, "../x"),
        (endpoint(keyed), {"memory_limit_MB": 4096}, 403, "max_limits.memory_mb"),
    ):
        response = post_as_verl(url, "pass", **fields)
        assert response.status_code == status and says in response.json()["message"], response.text
    assert "not supported" in requests.post(endpoint(keyed) + "/run_jupyter", json={}, timeout=60).text
