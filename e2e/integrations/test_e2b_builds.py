"""What Template.build puts in an image, and how it fails."""

import asyncio
import os
import pathlib
import traceback
from collections.abc import Callable
from typing import Any

import e2b
import pytest
from conftest import Fleet, run_node_tests
from e2b import AsyncTemplate, Sandbox, Template

AWKWARD = "a \"b\" 'c' \\d \\\nRUN touch /tmp/injected\r\n# `id` $(id) ${ $ $1 <<EOF é😀\\"


@pytest.fixture(autouse=True)
def point(builders: Fleet, point_e2b: Callable[[Fleet], None]) -> None:
    point_e2b(builders)


def build(template: Any, name: str, **options: Any) -> list[str]:
    log: list[str] = []
    Template.build(template, name, on_build_logs=lambda entry: log.append(entry.message), **options)
    return log


def output(name: str, command: str) -> list[str]:
    with Sandbox.create(name) as sandbox:
        return sandbox.commands.run(command).stdout.splitlines()


def write(folder: pathlib.Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_users_folders_and_variables() -> None:
    template = (
        Template()
        .from_base_image()
        .run_cmd("echo $USER $PWD | tee seen")
        .run_cmd("echo $USER $PWD >>/home/user/seen; touch /home/user/roots", user="root")
        .set_envs({"PATH": "/srv/app/bin:$PATH", "APP": "app", "TEXT": AWKWARD})
        .set_workdir("/srv/$APP")
        .run_cmd(["mkdir bin", "ln -s /bin/pwd bin/where", "where >>~/seen", 'printf %s "$TEXT" >text'])
        .set_user("carol")
        .run_cmd("id -un >/tmp/who")
        .set_user("user")
    )
    log = build(template, "steps")
    assert log[log.index("[1/8] RUN echo $USER $PWD | tee seen") + 1] == "user /home/user"
    with Sandbox.create("steps") as sandbox:
        assert sandbox.files.read("seen") == "user /home/user\nroot /root\n/srv/app\n"
        assert sandbox.files.read("/srv/app/text") == sandbox.commands.run('printf %s "$TEXT"').stdout == AWKWARD
        seen = sandbox.commands.run("where; stat -c %U . ~/roots; cat /tmp/who; ls /tmp").stdout
        assert seen.split() == ["/srv/app", "user", "user", "carol", "who"]


def test_copies(tmp_path: pathlib.Path) -> None:
    odd = 'it\'s "$odd" [1]\n.txt'
    write(tmp_path, {"a.py": "a", "b.txt": "b", "src/.hid": "h", "src/deep/c.py": "c", "src/x.log": "", odd: "odd"})
    write(tmp_path, {".dockerignore": "**/*.log\r\n"})
    (tmp_path / "link").symlink_to("b.txt")
    os.link(tmp_path / "src/.hid", tmp_path / "src/twin")
    template = (
        Template(file_context_path=tmp_path)
        .from_base_image()
        .copy("src", "/out/folder")
        .copy("*.py", "/out/glob/")
        .copy("b.txt", "/out/secret", user="root", mode=0o640, gzip=False)
        .copy(odd.replace("[", "\\["), "/out/" + odd.replace("$", ""))
        .copy("link", "/out/kept")
        .copy("link", "/out/followed", resolve_symlinks=True)
        .copy("a.py", "in/home.py")
    )
    assert "Uploaded 'src'" in build(template, "copies")
    with Sandbox.create("copies") as sandbox:
        listing = sandbox.commands.run("find /out ~/in ! -type d ! -name 'it*' -printf '%p %y %u\\n'").stdout
        assert sorted(listing.splitlines()) == [
            "/home/user/in/home.py f user",
            "/out/folder/.hid f user",
            "/out/folder/deep/c.py f user",
            "/out/folder/twin f user",
            "/out/followed f user",
            "/out/glob/a.py f user",
            "/out/kept l user",
            "/out/secret f root",
        ]
        assert sandbox.commands.run("stat -c %a /out/secret; cat /out/folder/twin /out/fol*d").stdout == "640\nhb"
        assert sandbox.files.read("/out/" + odd.replace("$", "")) == "odd"

    write(tmp_path, {"src/deep/c.py": "changed"})
    assert [line for line in build(template, "copies") if line.startswith("Uploaded")] == ["Uploaded 'src'"]
    assert output("copies", "cat /out/folder/deep/c.py") == ["changed"]


def test_the_cache_and_skipping_it() -> None:
    def ids(skip_second: bool = False, **options: Any) -> list[str]:
        template = Template().from_base_image().run_cmd("cat /proc/sys/kernel/random/uuid >1")
        template = template.skip_cache() if skip_second else template
        log[:] = build(template.run_cmd("cat /proc/sys/kernel/random/uuid >2"), "cache", tags=tags, **options)
        return output("cache", "cat 1 2")

    log: list[str] = []
    tags = ["default", "other"]
    first = ids()
    assert ids() == first
    assert [log[i + 1] for i, line in enumerate(log) if " RUN " in line] == ["Cached", "Cached"]
    partly = ids(skip_second=True)
    assert partly[0] == first[0] and partly[1] != first[1]
    assert not set(ids(skip_cache=True)) & set(first)


def test_a_dockerfile_and_a_template_as_bases(tmp_path: pathlib.Path) -> None:
    write(tmp_path, {"app/main.sh": "echo $GREETING"})
    dockerfile = "FROM base\nENV GREETING=hello\nWORKDIR /app\nCOPY app .\nRUN sh main.sh >said\nUSER root\n"
    build(Template(file_context_path=tmp_path).from_dockerfile(dockerfile), "parent:v1")
    build(Template().from_template("parent:v1").run_cmd("echo $USER $GREETING >>said"), "child")
    with Sandbox.create("child") as sandbox:
        assert sandbox.commands.run("id -un; cat said").stdout == "root\nhello\nroot hello\n"
        assert sandbox.commands.run("id -un", user="user").stdout == "user\n"


def test_a_failure_names_its_step_and_keeps_the_old_template() -> None:
    build(Template().from_base_image().set_envs({"VERSION": "old"}), "kept")
    template = Template().from_base_image().set_envs({"VERSION": "new"})
    template = template.run_cmd("echo no such $((6 * 7)) >&2; exit 3")
    template = template.run_cmd("true")
    message = r"^RUN echo no such .*exit 3: it ended with exit code 3\nno such 42$"
    with pytest.raises(e2b.BuildException, match=message) as failure:
        build(template, "kept")
    assert "exit 3" in (traceback.extract_tb(failure.tb)[-1].line or "")
    assert output("kept", "echo $VERSION") == ["old"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (Template().from_template("missing"), 'template "missing" was not found'),
        (Template().from_python_image("3.12"), "FROM python:3.12: .*registr"),
        (Template().from_image("base\nRUN true"), "no name of an image"),
        (Template().from_base_image().set_user("a b"), 'USER a b: "a b" is no user'),
        (Template().from_base_image().run_cmd("true", user="nobody2"), "RUN true: .*nobody2"),
        (Template().from_base_image().run_cmd("#" * 70_000), "put the text in a file"),
    ],
)
def test_refusals(template: Any, message: str) -> None:
    with pytest.raises(e2b.BuildException, match=message):
        build(template, "refused")
    assert not Template.exists("refused")


def test_a_build_has_only_the_network_that_it_names(mirror: str) -> None:
    template = Template().from_base_image().run_cmd(f"curl -fsS -o got http://{mirror}/package")
    with pytest.raises(e2b.BuildException, match="curl"):
        build(template, "fetched")
    with pytest.raises(e2b.BuildException, match="not granted"):
        build(template, "fetched", api_headers={"Sandfleet-Network": "other"})
    build(template, "fetched", api_headers={"Sandfleet-Network": "mirror"})
    assert output("fetched", "cat got") == ["fetched"]


def test_the_async_sdk(tmp_path: pathlib.Path) -> None:
    write(tmp_path, {"n": "42"})
    template = AsyncTemplate(file_context_path=tmp_path).from_template("base").copy("n", "/n")
    asyncio.run(AsyncTemplate.build(template, alias="async"))
    assert output("async", "cat /n") == ["42"]


def test_the_javascript_sdk() -> None:
    run_node_tests("e2b-templates.test.mjs")
