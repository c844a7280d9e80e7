"""After any order of mount, update, fail and dispose, exactly the right plugins run, and nothing is left over."""

import asyncio
import random

import pytest

from cordis import Context, Emit, Key, Plugin, State

PING = Emit("ping")
SERVICES = [Key(f"s{number}") for number in range(8)]


class Subject:
    def __init__(self, rng, provides, violations):
        self.provides, self.violations = provides, violations
        self.needs = rng.sample(SERVICES, rng.randrange(3))
        self.delays = rng.randrange(3), rng.randrange(3)
        self.broken = rng.random() < 0.15
        self.disposed = self.running = False

    async def apply(self, ctx, broken):
        self.running = True
        ctx.on(PING, print)
        ctx.spawn(asyncio.Event().wait())
        if self.provides:
            ctx.provide(self.provides, self)
        yield lambda: self.cleanup(ctx)
        await pause(self.delays[0])
        if broken:
            raise ValueError("broken")

    async def cleanup(self, ctx):
        await pause(self.delays[1])
        self.violations.extend(key for key in self.needs if not ctx[key].running)
        self.running = False


async def pause(rounds):
    for _ in range(rounds):
        await asyncio.sleep(0)


def expected_active(subjects):
    active = set()
    while True:
        provided = {subject.provides for subject in active}
        able = {s for s in subjects if not s.disposed and not s.broken and provided.issuperset(s.needs)}
        if able == active:
            return active
        active = able


@pytest.mark.parametrize("seed", range(60))
async def test_any_history_ends_in_the_right_state(seed):
    rng, root, fibers, violations = random.Random(seed), Context(), {}, []
    tasks_before = asyncio.all_tasks()
    for _ in range(80):
        alive = [subject for subject in fibers if not subject.disposed]
        action = rng.choice(["mount", "mount", "update", "fail", "dispose", "check"]) if alive else "mount"
        subject = rng.choice(alive) if alive else None
        if action == "mount":
            taken = {other.provides for other, fiber in fibers.items() if fiber.state is not State.DISPOSED}
            subject = Subject(rng, rng.choice([None, *(key for key in SERVICES if key not in taken)]), violations)
            fibers[subject] = root.plugin(Plugin(subject.apply, inject=subject.needs), subject.broken)
        elif action in ("update", "fail"):
            subject.broken = action == "fail"
            fibers[subject].update(subject.broken)
        elif action == "dispose":
            subject.disposed = True
            fibers[subject].dispose()
        else:
            await root.settle()
            active = {subject for subject, fiber in fibers.items() if fiber.active}
            assert active == expected_active(fibers) == {subject for subject in fibers if subject.running}
            assert len(root.bus.listeners("ping")) == len(active)
        await pause(rng.randrange(4))

    await root.fiber.dispose()
    assert {fiber.state for fiber in fibers.values()} == {State.DISPOSED}
    assert (root.bus.events(), list(root.services), root.fiber.children, violations) == ([], [], {}, [])
    assert asyncio.all_tasks() == tasks_before
