import json
import subprocess
import sys
from pathlib import Path

import pytest
from steps import bash

from dsh.testing import Step
from dsh.testing.fixtures import require

DONE = Step(text="Done.")


@pytest.fixture
def batch(cli, workspace):
    (workspace / "project").mkdir()
    (workspace / "project/n.txt").write_text("1\n")

    def run(tasks, *options):
        lines = [task if isinstance(task, str) else json.dumps({"workspace": "project", **task}) for task in tasks]
        (workspace / "tasks.jsonl").write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
        done = cli("batch", "tasks.jsonl", "--out", "out", *options)
        path = workspace / "out/results.jsonl"
        lines = path.read_text().splitlines() if path.exists() else []
        done.results = {result["id"]: result for result in map(json.loads, lines)}
        assert len(lines) == len(done.results)
        return done

    return run


def test_each_task_works_in_a_copy_and_its_check_runs_in_the_sandbox(batch, cli, workspace, user_home):
    check = f"touch {user_home}/outside made-by-check; grep 2 n.txt"
    done = batch(
        [
            {"id": "好", "prompt": cli.script(bash(r"echo 2 > n.txt; printf '\0\1' > new"), DONE), "check": check},
            {"id": "idle", "prompt": cli.script(DONE), "check": check},
            {"id": "busy", "prompt": cli.script(bash("true"), bash("false"), DONE), "limits": {"steps": 1}},
        ]
    )
    assert (done.returncode, done.stdout.partition(" Cost: $")[0]) == (1, "1 of 3 passed (33%).")
    good, idle, busy = (done.results[name] for name in ("好", "idle", "busy"))
    assert [(each["passed"], each["answer"]) for each in (good, idle, busy)] == [
        (True, "Done."),
        (False, "Done."),
        (False, ""),
    ]
    assert (good["cost"] > 0, busy["reason"]["cause"], "turn/end" in Path(good["log"]).read_text()) == (
        True,
        "limit",
        True,
    )
    assert ((workspace / "project/n.txt").read_text(), (user_home / "outside").exists()) == ("1\n", False)
    subprocess.run([require("git"), "apply", good["diff"]], cwd=workspace / "project", check=True)
    assert {path.name: path.read_bytes() for path in (workspace / "project").iterdir()} == {
        "n.txt": b"2\n",
        "new": b"\0\1",
    }


def test_a_repository_is_cloned_at_its_revision(batch, cli, workspace):
    commit = "git -c user.name=T -c user.email=t@example.com commit -qam x"
    subprocess.run(
        f"git init -q; git add .; {commit}; git tag v1; echo 2 > n.txt; {commit}", shell=True, cwd=workspace / "project"
    )
    task = {"prompt": cli.script(DONE), "workspace": None, "repository": "project", "check": "grep 1 n.txt"}
    results = batch([{"id": name, "revision": name, **task} for name in ("v1", "v9")]).results
    assert (results["v1"]["passed"], results["v9"]["passed"], "v9" in results["v9"]["reason"]["message"]) == (
        True,
        False,
        True,
    )


def test_every_bad_line_is_named_before_anything_starts(batch, cli):
    fine = {"id": "a", "prompt": "x"}
    done = batch(
        [
            fine,
            "{oops",
            fine,
            {"id": "../b", "prompt": "x"},
            {"id": "c", "promt": "x"},
            {**fine, "id": 1, "workspace": "no"},
        ]
    )
    assert (done.returncode, cli.model.exchanges) == (2, [])
    for complaint in (
        ":3: it is not JSON",
        ":5: the id 'a' is already used on line 1",
        ":7: an id",
        "Did you mean 'prompt'?",
        ":11: the workspace",
    ):
        assert complaint in done.stderr


def test_a_rerun_does_only_what_a_cap_an_outage_or_a_crash_left(batch, cli, workspace):
    tasks = [
        {"id": number, "prompt": cli.script(Step(text="Done.", faults=["402"] * (number == 2)))} for number in range(4)
    ]
    capped = batch(tasks, "--concurrency", "1", "--max-cost", "0.0000001")
    assert (capped.returncode, list(capped.results), "3 not run" in capped.stdout) == (3, [0], True)
    broke = batch(tasks, "--concurrency", "1")
    assert (broke.returncode, list(broke.results)) == (1, [0, 1])
    path = workspace / "out/results.jsonl"
    path.write_bytes(path.read_bytes()[:-9])
    done = batch(tasks)
    assert (done.returncode, sorted(done.results), len(cli.model.exchanges)) == (0, [0, 1, 2, 3], 6)


def test_a_cluster_gives_each_task_one_result_though_a_worker_and_the_caller_die():
    require("bwrap")
    drill = subprocess.run(
        [sys.executable, Path(__file__).parents[2] / "benchmarks/batch.py", "24"], capture_output=True, text=True
    )
    assert "each of 24 has one result" in drill.stdout, drill.stderr


COMMIT = "git -c user.name=T -c user.email=t@example.com commit -qm x"


def shell(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def test_the_diff_covers_nested_repositories_and_tracked_files_that_are_ignored(batch, cli, workspace):
    project = workspace / "project"
    shell(f"git init -q; echo '*.txt' > .gitignore; git add -f .; {COMMIT}; mkfifo pipe", project)
    shell(f"git init -q lib; cd lib; echo 1 > a; git add a; {COMMIT}; git init -q inner; echo 1 > inner/b", project)
    change = bash("mkdir new; for f in n.txt junk.txt lib/a lib/inner/b new/c; do echo 2 > $f; done; git init -q new")
    diff = batch([{"id": "a", "prompt": cli.script(change, DONE)}]).results["a"]["diff"]
    assert shell(f"git apply --numstat {diff} | cut -f3", project).split() == ["lib/a", "lib/inner/b", "n.txt", "new/c"]
    assert shell(f"git apply {diff} && cat n.txt lib/a lib/inner/b new/c", project) == "2\n" * 4


def test_the_copy_of_a_worktree_has_a_repository_of_its_own(batch, cli, workspace):
    shell(f"git init -q; git add .; {COMMIT}; git worktree add -q ../tree", workspace / "project")
    prompt = cli.script(bash(f"echo 2 > n.txt; git add .; {COMMIT}"), DONE)
    task = {"id": "a", "prompt": prompt, "workspace": "tree", "check": "git rev-list --count tree; git status -s"}
    assert batch([task], "--permission", "danger-full-access").results["a"]["check"] == "2\n"
    assert shell("git rev-list --count tree; git status -s", workspace / "tree") == "1\n"


def test_a_task_does_not_see_the_results_of_earlier_ones(batch, cli):
    tasks = [{"id": name, "prompt": cli.script(DONE), "workspace": ".", "check": "find out"} for name in "ab"]
    assert batch(tasks, "--concurrency", "1").results["b"]["check"] == "out\n"
