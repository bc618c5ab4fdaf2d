import asyncio
import base64
import contextlib
import re

import httpx2
import pytest
import requests
from conftest import BINARY, KEYS, Fleet, wait_until
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


@contextlib.asynccontextmanager
async def over_http(fleet, key=None, **options):
    headers = {"Authorization": f"Bearer {key or fleet.key}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120) as http,
        Client(streamable_http_client(fleet.url + "/mcp", http_client=http), **options) as client,
    ):
        yield client


def over_stdio(**env):
    return Client(StdioServerParameters(command=BINARY, args=["mcp"], env=env))


GREETING = '#include <stdio.h>\nint main() { puts("in"); }'
TOOLS = {"run_code", "run_command", "write_file", "read_file", "snapshot_sandbox", "rollback_sandbox", "reset_sandbox"}
CONNECTIONS = {
    "http": lambda keyless, keyed: over_http(keyless),
    "http with a key": lambda keyless, keyed: over_http(keyed),
    "stdio, embedded": lambda keyless, keyed: over_stdio(),
    "stdio to http": lambda keyless, keyed: over_stdio(SANDFLEET_URL=keyed.url, SANDFLEET_API_KEY=keyed.key),
    "stdio to nats": lambda keyless, keyed: over_stdio(SANDFLEET_URL=keyless.nats_url),
    "stdio to nats with a key": lambda keyless, keyed: over_stdio(
        SANDFLEET_URL=keyed.nats_url, SANDFLEET_TENANT="acme", SANDFLEET_API_KEY=keyed.key
    ),
}


async def call(client, tool, error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    text = "\n".join(block.text for block in result.content if block.type == "text")
    assert result.is_error == error, text
    return text


def session_id(text):
    return re.search(r"session_id is ([a-z0-9-]+)", text)[1]


@pytest.mark.parametrize("connect", CONNECTIONS.values(), ids=CONNECTIONS)
def test_an_analysis(connect, keyless, keyed):
    async def analyse():
        async with connect(keyless, keyed) as client:
            tools = (await client.list_tools()).tools
            assert {tool.name for tool in tools} == TOOLS
            assert "new, empty sandbox" in await call(client, "write_file", path="in/a.csv", text="n\n20\n22\n")
            await call(client, "run_code", code="import pandas as pd\ndf = pd.read_csv('in/a.csv')")
            assert await call(client, "run_code", code="int(df.n.sum())", language=None) == "42"
            assert await call(client, "run_code", code="wc -l < in/a.csv", language="bash") == "3"
            assert await call(client, "run_code", code=GREETING, language="c") == "in"
            assert "oops" in await call(client, "run_code", error=True, code="oops", language="c")
            assert "KeyError" in await call(client, "run_code", error=True, code="df['m']")

            plot = await client.call_tool("run_code", {"code": "df.plot().figure.savefig('plot.png')"})
            saved = await client.call_tool("read_file", {"path": "/home/user/plot.png"})
            for image in (plot.content[-1], saved.content[0]):
                assert image.mime_type == "image/png" and base64.b64decode(image.data).startswith(b"\x89PNG")
            await call(client, "read_file", error=True, path="missing")
            await call(client, "read_file", error=True, path="in")

            await call(client, "run_code", code="open('long', 'w').write('€' * 2_000_000)")
            page = await call(client, "read_file", path="long")
            assert page == "€" * 5333 + "\n[The file goes on. Read more with offset 15999.]"
            assert await call(client, "read_file", path="long", offset=5_999_997) == "€"

            await call(client, "reset_sandbox")
            assert "NameError" in await call(client, "run_code", error=True, code="df")

    asyncio.run(analyse())
    for fleet in (keyless, keyed):
        wait_until(lambda fleet=fleet: "mcp.connection" not in fleet.api("GET", "/v1/sessions").text)


@pytest.mark.parametrize("connection", ["http with a key", "stdio to http", "stdio to nats with a key"])
def test_a_change_is_undone(connection, keyless, keyed):
    def snapshots():
        return {snapshot["id"] for snapshot in keyed.api("GET", "/v1/snapshots").json()["snapshots"]}

    async def use():
        async with CONNECTIONS[connection](keyless, keyed) as client:
            own = session_id(await call(client, "run_command", command="mkdir 'a b' && echo good > 'a b/f'"))
            await call(client, "run_code", code="x = 7")
            saved = await call(client, "snapshot_sandbox")
            snapshot = re.search(r"snapshot_id is ([a-z0-9-]+)", saved)[1]
            foreign = keyed.api("POST", f"/v1/sessions/{own}/snapshots", json={"memory": False}).json()["id"]
            failed = await call(client, "run_command", error=True, command="rm f; echo oops >&2; exit 3", cwd="a b")
            assert "oops" in failed and "status 3" in failed
            assert "time limit" in await call(client, "run_command", error=True, command="sleep 9", timeout_seconds=0.1)

            assert "none" in await call(client, "rollback_sandbox", error=True, snapshot_id="none")
            lost = "were lost" in await call(client, "rollback_sandbox", snapshot_id=snapshot)
            assert lost == ("not its variables" in saved)
            assert await call(client, "run_code", code="'x' not in globals()") == str(lost)
            assert await call(client, "run_command", command="cat f", cwd="a b") == "good"

            await call(client, "reset_sandbox")
            await call(client, "rollback_sandbox", snapshot_id=snapshot)
            assert await call(client, "read_file", path="a b/f") == "good\n"
            assert "were lost" in await call(client, "rollback_sandbox", snapshot_id=foreign)

            pid = await call(client, "run_command", command="sleep 600 >log 2>&1 & echo $!")
            await call(client, "run_command", command=f"kill {pid}")
            return snapshot, foreign

    snapshot, foreign = asyncio.run(use())
    wait_until(lambda: snapshot not in snapshots())
    assert keyed.api("DELETE", f"/v1/snapshots/{foreign}").status_code == 204


def test_long_output_timeouts_and_cancellation(keyless):
    async def use():
        async with over_http(keyless) as client:
            text = await call(client, "run_code", code="import time\nfor x in range(100000): print(x)")
            assert len(text) < 8200 and text.startswith("0\n1\n") and "bytes cut" in text and "\n99999\n" in text
            text = await call(client, "run_code", error=True, code="print('so far')\ntime.sleep(99)", timeout_seconds=1)
            assert "so far" in text and "time limit" in text and "Variables and files are kept" in text

            code = "open('started', 'w').close()\ntime.sleep(600)"
            slow = asyncio.create_task(call(client, "run_code", code=code, timeout_seconds=600))
            await call(client, "run_code", code="until test -e started; do sleep 0.01; done", language="bash")
            slow.cancel()
            assert await asyncio.wait_for(call(client, "run_code", code="x"), 60) == "99999"

    asyncio.run(use())


def test_parallel_first_calls_share_one_sandbox(keyless):
    async def use():
        async with over_http(keyless) as client:
            await asyncio.gather(*(call(client, "write_file", path=f"d/{i}", base64="AA==") for i in range(4)))
            assert await call(client, "run_code", code="cat d/* | wc -c", language="bash") == "4"

    asyncio.run(use())


def test_connections_and_tenants_are_kept_apart(keyed):
    async def use():
        async with over_http(keyed) as first, over_http(keyed) as second, over_http(keyed, KEYS["rival"]) as rival:
            own = session_id(await call(first, "run_code", code="secret = 7"))
            assert "NameError" in await call(second, "run_code", error=True, code="secret")
            assert await call(second, "run_code", code="secret", session_id=own) == "7"
            await call(rival, "run_code", error=True, code="print(1)", session_id=own)
            await call(rival, "reset_sandbox", error=True, session_id=own)
            assert await call(first, "run_code", code="secret") == "7"

            keyed.api("DELETE", f"/v1/sessions/{own}").raise_for_status()
            assert "new, empty sandbox" in await call(first, "run_code", error=True, code="secret")

    asyncio.run(use())
    assert requests.post(keyed.url + "/mcp", json={}, timeout=60).status_code == 401


def test_a_client_with_no_handshake_passes_the_id(keyless):
    async def use():
        async with over_http(keyless, mode="2026-07-28") as client:
            own = session_id(await call(client, "run_code", code="x = 7"))
            assert await call(client, "run_code", code="x", session_id=own) == "7"
            await call(client, "reset_sandbox", session_id=own)

    asyncio.run(use())


def test_each_request_may_reach_another_dispatcher(keyless, second_dispatcher):
    class Alternate(httpx2.AsyncHTTPTransport):
        fleets = [keyless, second_dispatcher]

        async def handle_async_request(self, request):
            if request.method == "POST":
                self.fleets.reverse()
            request.url = httpx2.URL(self.fleets[0].url + "/mcp")
            return await super().handle_async_request(request)

    async def use():
        async with (
            httpx2.AsyncClient(transport=Alternate(), timeout=120) as http,
            Client(streamable_http_client(keyless.url + "/mcp", http_client=http)) as client,
        ):
            await call(client, "run_code", code="x = 0")
            assert [await call(client, "run_code", code="x += 1\nx") for _ in range(4)] == ["1", "2", "3", "4"]

    asyncio.run(use())


@pytest.mark.parametrize("connection", ["http", "stdio to nats"])
def test_root(connection: str, keyless: Fleet, keyed: Fleet) -> None:
    async def use() -> None:
        async with CONNECTIONS[connection](keyless, keyed) as client:
            await call(client, "write_file", error=True, path="/etc/note", text="kept")
            await call(client, "write_file", path="/etc/note", text="kept", user="root")
            await call(client, "run_code", code="chmod 600 /etc/note", language="bash", user="root")
            await call(client, "read_file", error=True, path="/etc/note")
            assert await call(client, "read_file", path="/etc/note", user="root") == "kept"

    asyncio.run(use())
