"""Templates' names, sizes and start commands, and builds in the background."""

import pathlib
import uuid
from collections.abc import Callable

import e2b
import pytest
import requests
from conftest import BUILDERS_KEYS, Fleet, dev, serve, wait_until
from e2b import Sandbox, Template


@pytest.fixture(autouse=True)
def point(builders: Fleet, point_e2b: Callable[[Fleet], None]) -> None:
    point_e2b(builders)


def marked(mark: str) -> e2b.TemplateClass:
    return Template().from_base_image().set_envs({"MARK": mark})


def mark_of(name: str, **options: str) -> str:
    with Sandbox.create(name, **options) as sandbox:
        return sandbox.commands.run("printf %s $MARK").stdout


def test_names_and_tags() -> None:
    assert Template.exists("base") and not Template.exists("team/app")
    one = Template.build(marked("one"), "Team/App:V1", tags=["stable"])
    assert (one.template_id, one.tags) == ("team/app", ["v1", "stable"])
    assert Template.alias_exists("team/app") and not Template.exists("team/app:v2")
    with pytest.raises(e2b.SandboxException, match="team/app"):
        Sandbox.create("team/app")

    two = Template.build(marked("two"), "team/app")
    assert Template.assign_tags("team/app:v1", ["latest"]).build_id == one.build_id
    tags = {tag.tag: tag.build_id for tag in Template.get_tags(two.template_id)}
    assert tags == {"default": two.build_id, "v1": one.build_id, "stable": one.build_id, "latest": one.build_id}
    names = ["team/app", "team/app:default", "team/app:latest", "Team/App:V1", "team/app:" + one.build_id]
    assert [mark_of(name) for name in names] == ["two", "two", "one", "one", "one"]

    assert Template.get_info("team/app").default_build.build_id == two.build_id
    builds, pages = Template.list_builds("team/app", limit=1), Template.list(limit=1)
    assert [builds.next_items()[0].build_id for _ in range(2)] == [two.build_id, one.build_id]
    listed = []
    while pages.has_next:
        listed += [template.template_id for template in pages.next_items()]
    assert listed.count("team/app") == listed.count("base") == 1

    Template.remove_tags("team/app", ["latest", "v1", "never"])
    assert [tag.tag for tag in Template.get_tags("team/app")] == ["default", "stable"]
    with pytest.raises(e2b.SandboxException, match="not found"):
        Sandbox.create("team/app:latest")
    with pytest.raises(e2b.TemplateException, match="cannot be removed"):
        Template.remove_tags("team/app", "default")
    assert Template.delete("team/app") and not Template.delete("team/app")
    with pytest.raises(e2b.TemplateNotFoundException):
        Template.get_info("team/app")


@pytest.mark.parametrize("name", ["base", "a b", "app:", ":v1", f"app:{uuid.UUID(int=1)}"])
def test_a_bad_name_is_refused_at_once(name: str) -> None:
    with pytest.raises(e2b.BuildException, match="400"):
        Template.build_in_background(marked(""), name)


def test_whose_a_template_is(tmp_path: pathlib.Path) -> None:
    rival, hasty, operator = ({"api_key": BUILDERS_KEYS[name]} for name in ("rival", "hasty", "operator"))
    own = Template.build(marked("acme"), "own")
    assert not Template.exists("own", **hasty) and not Template.delete("own", **hasty)
    with pytest.raises(e2b.BuildException, match="not found"):
        Template.get_build_status(own, **hasty)
    with pytest.raises(e2b.BuildException, match="allow_builds"):
        Template.build(marked(""), "own", **rival)

    Template.build(marked("fleet"), "shared", **operator)
    assert mark_of("shared", **rival) == "fleet"
    with pytest.raises(e2b.TemplateException, match="operator"):
        Template.delete("shared")
    (tmp_path / "a").touch()
    with pytest.raises(e2b.FileUploadException, match="operator's key"):
        Template.build(Template(file_context_path=tmp_path).from_base_image().copy("a", "a"), "shared", **operator)


def test_an_upload_url_serves_once(builders: Fleet) -> None:
    def offer() -> dict[str, str]:
        return builders.api("GET", "/templates/any/files/" + "ab" * 32).json()

    url, empty_tar = offer()["url"], bytes(1024)
    assert requests.put(url[:-1], data=empty_tar, timeout=60).status_code == 403
    assert "not a whole tar" in requests.put(offer()["url"], data=b"\x1f\x8b cut short", timeout=60).text
    assert not offer()["present"]
    assert [requests.put(url, data=empty_tar, timeout=60).status_code for _ in range(2)] == [200, 403]
    assert offer()["present"]


def test_sizes_are_defaults_within_the_ceilings() -> None:
    def size(**options: int) -> tuple[int, int]:
        with Sandbox.create("sized", **options) as sandbox:
            info = sandbox.get_info()
            return info.cpu_count, info.memory_mb

    Template.build(marked(""), "sized", cpu_count=2, memory_mb=768)
    assert (size(), size(memory_mb=256)) == ((2, 768), (2, 256))
    Template.build(marked(""), "sized", memory_mb=8192)
    assert size() == (1, 1024)


def test_a_sandbox_comes_started_and_ready() -> None:
    start = "echo $USER $PWD $WHO >>starts; sleep 0.5; exec python3 -m http.server -b 127.0.0.1 8123 # " + "x" * 9000
    slim = Template().from_base_image().remove(["/bin/ss", "/usr/bin/pgrep"], force=True, user="root")
    ready = e2b.wait_for_port(8123).get_cmd() + " && " + e2b.wait_for_process("python3").get_cmd()
    Template.build(slim.set_user("carol").set_workdir("/site").set_start_cmd(start, ready), "server:v1")
    Template.assign_tags("server:v1", "default")
    Template.build(Template().from_template("server").set_user("user").set_workdir("/tmp"), "heir")
    for name in ("server", "heir"):
        with Sandbox.create(name, envs={"WHO": name}, timeout=100) as sandbox:
            assert sandbox.commands.run("curl -sS 127.0.0.1:8123/starts").stdout == f"carol /site {name}\n"
            info = sandbox.get_info()
            assert 100 < (info.end_at - info.started_at).total_seconds() < 400


def test_the_other_waits() -> None:
    waits = [e2b.wait_for_url("http://127.0.0.1:8124"), e2b.wait_for_process("python3"), e2b.wait_for_file("up")]
    start = "touch up; exec python3 -m http.server -b 127.0.0.1 8124"
    template = Template().from_base_image().set_start_cmd(start, " && ".join(wait.get_cmd() for wait in waits))
    Template.build(template, "waits")
    with Sandbox.create("waits", idempotency_key="once") as sandbox:
        assert Sandbox.create("waits", idempotency_key="once").sandbox_id == sandbox.sandbox_id
        assert "up" in sandbox.commands.run("curl -sS 127.0.0.1:8124").stdout
        assert [command.tag for command in sandbox.commands.list()] == ["start"]


def test_a_start_that_fails() -> None:
    hasty = {"api_key": BUILDERS_KEYS["hasty"]}
    template = Template().from_base_image().set_start_cmd('echo no $BREAK; [ -z "$BREAK" ] && touch up', "[ -f up ]")
    Template.build(template, "fragile", **hasty)
    with pytest.raises(e2b.SandboxException, match=r"(?s)start command failed.*no luck"):
        Sandbox.create("fragile", envs={"BREAK": "luck"}, **hasty)
    assert not Sandbox.list(**hasty).next_items()

    with pytest.raises(e2b.BuildException, match="start command failed with exit code 7"):
        Template.build(Template().from_base_image().set_start_cmd("exit 7", "false"), "fragile", **hasty)
    with pytest.raises(e2b.BuildException, match=r"(?s)ready commands.*not yet"):
        Template.build(Template().from_base_image().set_ready_cmd("echo not yet; false"), "fragile", **hasty)
    with Sandbox.create("fragile", **hasty) as sandbox:
        assert sandbox.files.exists("up")


def test_any_dispatcher_tells_of_a_build_until_its_own_stops(
    tmp_path: pathlib.Path, on_base: list[str], point_e2b: Callable[[Fleet], None]
) -> None:
    def log() -> list[str]:
        return [entry.message for entry in Template.get_build_status(info).log_entries]

    with dev(tmp_path, *on_base) as keyless:
        point_e2b(keyless)
        with serve("dispatcher", "--nats", keyless.nats_url) as other:
            (tmp_path / "count").write_text("seq 130; sleep 600")
            template = Template(file_context_path=tmp_path).from_base_image().copy("count", ".").run_cmd("sh count")
            info = Template.build_in_background(template, "stopped", api_url=other.url)
            wait_until(lambda: "130" in log())
            assert Template.get_build_status(info).status == "building"
        status = Template.get_build_status(info, logs_offset=log().index("101"))
        assert [entry.message for entry in status.log_entries[:30]] == [str(n) for n in range(101, 131)]
        assert status.status == "error" and "shutting down" in status.reason.message
        assert not Template.exists("stopped")
