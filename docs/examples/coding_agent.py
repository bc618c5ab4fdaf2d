"""Try three fixes for a repository's failing tests, each in a fork of one sandbox, and keep the best."""

from contextlib import ExitStack
from pathlib import Path

from sandfleet import Client, Result, Session

TESTS = ["python3", "-B", "-m", "unittest", "--verbose"]
# An agent would ask its model for these.
FIXES = [
    "def median(values):\n    return sorted(values)[len(values) // 2]\n",
    "from statistics import median\n",
    "def median(values):\n    return max(values)\n",
]


def passed(result: Result) -> int:
    return result.stderr.count("... ok\n")


def attempt(fork: Session, fix: str) -> int:
    fork.upload("repository/stats.py", fix)
    return passed(fork.run(command=TESTS, cwd="repository"))


with Client() as client, client.session() as session, ExitStack() as cleanup:
    for file in Path(__file__).with_name("repository").glob("*.py"):
        session.upload(f"repository/{file.name}", file)
    print("passing at first:", passed(session.run(command=TESTS, cwd="repository")))
    prepared = session.snapshot("prepared")
    cleanup.callback(client.delete_snapshot, prepared.id)

    forks = [cleanup.enter_context(fork) for fork in session.fork(len(FIXES))]
    scores = [attempt(fork, fix) for fork, fix in zip(forks, FIXES)]
    print("passing in each fork:", scores)
    best = forks.pop(scores.index(max(scores)))
    for fork in forks:
        fork.close()

    # The snapshot has the tests as they were, whatever the fork did to its own.
    kept = best.download("repository/stats.py")
    verdict = client.run(command=TESTS, cwd="repository", snapshot=prepared.id, files={"repository/stats.py": kept})
    print("on a clean copy:", verdict.status)
    Path("stats.py").write_bytes(kept)
