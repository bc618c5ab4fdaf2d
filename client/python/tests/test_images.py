"""Images, made of the host's static busybox on a real fleet."""

import asyncio
import hashlib
import io
import json
import os
import platform
import subprocess
import tarfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from conftest import ROOT
from sandfleet import AsyncClient, BuildFailed, Client, Forbidden, InvalidRequest, NotFound

BUSYBOX = Path("/bin/busybox")
pytestmark = pytest.mark.skipif(not BUSYBOX.exists(), reason="it needs Debian's busybox-static")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="a build's steps need a worker that is root")


@pytest.fixture(scope="module")
def fleet(keyless: tuple[str, str]) -> Iterator[Client]:
    """A client of a fleet that has the image `tiny`."""
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as archive:
        archive.add(BUSYBOX.resolve(), "bin/busybox")
        link = tarfile.TarInfo("bin/sh")
        link.type, link.linkname = tarfile.SYMTYPE, "busybox"
        archive.addfile(link)
    with Client(*keyless) as client:
        layer = client.put_layer(tar.getvalue())
        assert layer.digest == "sha256:" + hashlib.sha256(tar.getvalue()).hexdigest()
        architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
        config = {"os": "linux", "architecture": architecture, "rootfs": {"type": "layers", "diff_ids": [layer.digest]}}
        client.create_image("tiny", config=json.dumps(config).encode())
        yield client


def shell(client: Client, image: str, script: str) -> str:
    result = client.run(command=["/bin/sh", "-c", script], image=image)
    assert result.ok and result.image_digest == client.image(image).digest, result
    return result.stdout


def test_an_image_is_named_exported_and_deleted(fleet: Client, tmp_path: Path) -> None:
    name = "team/archive"
    image = fleet.create_image(name, image="tiny", labels={"a": "b"})
    assert fleet.image(name) == image and image in fleet.images() and image.labels == {"a": "b"}
    assert shell(fleet, name, "echo hello") == "hello\n"
    fleet.export_image(name, tmp_path / "image.tar")
    with tarfile.open(tmp_path / "image.tar") as archive:
        assert "index.json" in archive.getnames()
    fleet.delete_image(name)
    with pytest.raises(NotFound):
        fleet.export_image(name, tmp_path / "gone.tar")
    assert os.listdir(tmp_path) == ["image.tar"]


def test_refusals(fleet: Client, keyed: tuple[str, str], tmp_path: Path) -> None:
    with pytest.raises(InvalidRequest) as refused:
        fleet.create_image("bad", dockerfile="FROM tiny\n\nFROB a")
    assert refused.value.line == 3
    (tmp_path / "Dockerfile").write_bytes(b"FROM tiny # caf\xe9")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        fleet.create_image("bad", tmp_path)
    with Client(*keyed) as tenant, pytest.raises(Forbidden, match="allow_builds"):
        tenant.put_layer(bytes(8 << 20))


@needs_root
def test_a_failed_step_has_its_line_and_output(fleet: Client) -> None:
    log: list[str] = []
    with pytest.raises(BuildFailed) as failed:
        fleet.create_image("bad", dockerfile="FROM tiny\nRUN echo $((6 * 7)); exit 3", log=log.append)
    assert (failed.value.line, failed.value.output) == (2, "42\n") and "42\n" in "".join(log)


@needs_root
def test_a_folder_gives_the_files_that_the_command_line_sends(
    fleet: Client, keyless: tuple[str, str], tmp_path: Path
) -> None:
    for name in [
        "a.py",
        "a.log",
        "d/b.log",
        "d/keep.log",
        "d/e/x1",
        "d/e/y1",
        "cache/f",
        "cache/kept",
        "top/g",
        "d/top/g",
        "d/a.tmp",
        "#h",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "link").symlink_to("/etc")
    patterns = (
        "#h\r\n**/*.log\r\n! d/keep.log\r\n\r\n/cache/\r\n!cache/kept\r\n./top\r\nd/*/[w-x]?\r\n**.tmp\r\n*ocker*\r\n"
    )
    (tmp_path / ".dockerignore").write_text(patterns, encoding="utf-8-sig")
    (tmp_path / "Dockerfile").write_text("FROM tiny\r\nCOPY . /src\r\n", encoding="utf-16")
    listing = "cd /src; busybox find . ! -type d | busybox sort"
    expected = [f"./{name}" for name in ["#h", "a.py", "cache/kept", "d/e/y1", "d/keep.log", "d/top/g", "link"]]

    fleet.create_image("python", tmp_path)
    assert shell(fleet, "python", listing).split() == expected
    assert [step.cached for step in fleet.create_image("python", tmp_path).steps] == [True]
    command = [os.environ.get("SANDFLEET_BIN", ROOT / "bin/sandfleet"), "image", "build", "-t", "go", tmp_path]
    subprocess.run(command, env={"SANDFLEET_URL": keyless[0]}, check=True)
    assert shell(fleet, "go", listing).split() == expected


@needs_root
def test_async(fleet: Client, keyless: tuple[str, str], tmp_path: Path) -> None:
    (tmp_path / "word").write_text("folder ")
    dockerfile = "FROM tiny\nCOPY word more /\nRUN busybox cat /word /more"

    async def use() -> None:
        log: list[str] = []
        async with AsyncClient(*keyless) as client:
            image = await client.create_image(
                "both", tmp_path, dockerfile=dockerfile, files={"more": b"inline"}, log=log.append
            )
            assert "folder inline" in "".join(log) and [step.line for step in image.steps] == [2, 3]
            assert (await client.image("both")).digest == image.digest
            await client.export_image("both", archive := io.BytesIO())
            assert len(archive.getvalue()) > image.size_bytes
            await client.delete_image("both")
            assert "both" not in [image.name for image in await client.images()]
            with pytest.raises(BuildFailed):
                await client.create_image("both", dockerfile="FROM tiny\nRUN exit 1")

    asyncio.run(use())
