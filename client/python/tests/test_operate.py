"""History, usage and workers."""

import asyncio
import uuid
from datetime import datetime, timedelta

import pytest
from sandfleet import AsyncClient, Client, Forbidden, NotFound


def test_history_and_usage(client):
    labels = {"run": uuid.uuid4().hex}
    good, bad = (client.run(code, labels=labels).id for code in ("1", "1 / 0"))
    first = client.executions(labels=labels, limit=1, since=datetime.now() - timedelta(minutes=5))
    assert [(e.id, e.exception) for e in first.executions] == [(bad, "ZeroDivisionError: division by zero")]
    last = client.executions(labels=labels, cursor=first.next)
    assert ([e.id for e in last.executions], last.next) == ([good], None)
    assert [e.id for e in client.executions(labels=labels, status=["ok", "lost"]).executions] == [good]
    described = client.execution(bad)
    assert described.program.code == "1 / 0" and described.ended_at > described.created_at
    (mine,) = client.usage(since="1d").tenants
    assert mine.tenant == client.caller().tenant and mine.executions >= 2
    assert client.sessions(tenant="other") == client.snapshots(tenant="other") == client.images(tenant="other") == []
    assert client.activity(window_ms=60_000)["step_ms"] == 2000
    with pytest.raises(NotFound):
        client.build_log("never/built")


def test_only_an_operator_steers_workers(keyless, keyed):
    async def steer():
        async with AsyncClient(*keyless) as client:
            name = (await client.fleet())["workers"][0]["name"]
            assert (await client.cordon(name))["cordoned"]
            queued = await client.submit("1")
            assert [e.id for e in (await client.executions(status="queued")).executions] == [queued.id]
            assert "cordoned" not in await client.uncordon(name)
            assert (await client.wait(queued.id)).status == "ok"

    asyncio.run(steer())
    with Client(*keyed) as tenant, pytest.raises(Forbidden):
        tenant.drain(tenant.fleet()["workers"][0]["name"])
