"""Starting, stepping and streaming."""

from itertools import repeat

from PIL import Image

from suite import corpus, logs
from suite.rig import Rig, Slash, Step, Turn, call, case


@case("Launch to first request, with {} kB of instructions", 5, remote=True)
def start(rig: Rig, kilobytes: int):
    (rig.workspace / "AGENTS.md").write_text(f"{corpus.markdown(kilobytes * 1000)}\nKeep lines short.")
    return repeat(Turn(proof="Keep lines short.", timed="start"))


@case("The same, attaching {} files with `@`", 2, remote=True)
def mentions(rig: Rig, files: int):
    words = " ".join(f"@{name}" for name in corpus.tree(rig.workspace, files))
    return repeat(Turn(words=words, timed="start"))


@case("The same, resuming {} steps", 1000, target=1000)
def resume(rig: Rig, steps: int):
    session = logs.write(rig, steps, result_lines=2)
    rig.run("usage")  # Its cost is in the ledger, as that of a session that had really run would be.
    return repeat(Turn(session=session, proof=f"old{steps}", timed="start"))


@case("A step, in a turn of {} reads", 40, remote=True)
def steps(rig: Rig, reads: int):
    names = corpus.tree(rig.workspace, reads)
    return repeat(Turn([call("read", file_path=name) for name in names], names[-1], per=reads))


@case("A step, in a window that {} reads overfill", 40)
def compaction(rig: Rig, reads: int):
    rig.configure(providers={"deepseek-official": {"defaults": {"contextWindow": 24_000}}})
    script = [call("read", file_path=name) for name in corpus.tree(rig.workspace, reads)]
    return repeat(Turn(script, "A short summary", per=reads))


@case("A reply of {} kB of Markdown, in four-letter deltas", 10)
def reply(rig: Rig, kilobytes: int):
    return repeat(Turn([Step(corpus.markdown(kilobytes * 1000), calls=[("job_list", {})], piece=4)]))


@case("`read` of a photo of {} megapixels", 2, remote=True)
def image(rig: Rig, megapixels: int):
    size = [int((megapixels * 1e6) ** 0.5)] * 2
    bands = Image.effect_noise(size, 20), Image.effect_mandelbrot(size, (-2, -1, 1, 1), 20), Image.new("L", size, 90)
    Image.merge("RGB", bands).save(rig.workspace / "photo.jpg")
    return repeat(Turn([call("read", file_path="photo.jpg")], "image/jpeg"))


@case("`todo_write` of {} items", 5)
def todos(rig: Rig, items: int):
    def listed(done: int) -> list[dict[str, str]]:
        return [{"content": f"Task {n}", "status": "completed" if n < done else "pending"} for n in range(items)]

    return repeat(Turn([call("todo_write", todos=listed(done)) for done in range(items)], per=items))


@case("A round, toward a goal that takes {}", 20)
def goal(rig: Rig, rounds: int):
    start = call("create_goal", objective=corpus.prose())
    work = [Step(corpus.prose(), piece=99) for _ in range(rounds)]
    return repeat(Turn([start, *work, call("update_goal", revision=1, action="complete")], "(complete", per=rounds))


@case("Setting a schedule and being woken by it, {} times", 10, stays=True)
def schedules(rig: Rig, times: int):
    calls = (call("schedule", action="create", prompt=f"Look {n}.", after_seconds=0) for n in range(times))
    script = [step for each in calls for step in (each, Step("Until then."))]
    return repeat(Turn(script, f": Look {times - 1}.\\n</schedule>", per=times))


@case("`/context`, after {} steps", 300)
def context(rig: Rig, steps: int):
    return repeat(Slash("/context", logs.write(rig, steps), "Tool results"))
