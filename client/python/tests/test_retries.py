"""Faults between client and fleet, made by a relay that loses the first answer."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
import sandfleet
from sandfleet import Client


@pytest.fixture
def lossy(keyless):
    """A client behind the relay, and the answers that the fleet gave."""
    answers = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            headers = {"Accept": self.headers["Accept"]}
            answer = httpx.post(keyless[0] + self.path, content=body, headers=headers, timeout=60, trust_env=False)
            answers.append(answer)
            if len(answers) > 1:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer.content)
            elif b"event: result" in answer.content:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer.content.split(b"event: result")[0])

    with HTTPServer(("127.0.0.1", 0), Relay) as relay, Client(f"http://127.0.0.1:{relay.server_port}") as client:
        threading.Thread(target=relay.serve_forever, args=[0.02]).start()
        yield client, answers
        relay.shutdown()


def test_a_retried_job_runs_once(lossy):
    client, answers = lossy
    result = client.run("import random; print(random.random())")
    assert [answer.json()["stdout"] for answer in answers] == [result.stdout] * 2


def test_a_broken_stream_still_ends_with_the_result(lossy):
    client, answers = lossy
    *events, last = client.stream("print('once')")
    assert "once\n".startswith("".join(event.text for event in events))
    assert (last.result.stdout, len(answers)) == ("once\n", 2)


def test_a_cell_is_not_sent_twice(lossy, keyless):
    client, answers = lossy
    with Client(*keyless) as direct, direct.session() as session, pytest.raises(sandfleet.ConnectionFailed):
        client.attach(session.id).run("1")
    assert len(answers) == 1


@pytest.mark.parametrize("call", ["fork", "snapshot", "rollback"])
def test_a_call_that_changes_the_store_is_not_sent_twice(lossy: tuple[Client, list[httpx.Response]], call: str) -> None:
    client, answers = lossy
    with pytest.raises(sandfleet.ConnectionFailed):
        getattr(client.attach("none"), call)(1 if call == "fork" else "a")
    assert len(answers) == 1


def test_a_wrong_address_names_the_fix():
    with pytest.raises(ValueError, match="speaks HTTP"):
        Client("nats://127.0.0.1:4222")
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler, bind_and_activate=False) as deaf:
        deaf.server_bind()
        with pytest.raises(sandfleet.ConnectionFailed, match="sandfleet dev"):
            Client(f"http://127.0.0.1:{deaf.server_port}", retries=1).run("")
