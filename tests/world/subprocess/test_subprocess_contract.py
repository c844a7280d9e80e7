"""What every `subprocess` provider gives. A new provider joins through the `world_patch` fixture."""

import asyncio
import signal

import pytest
from shell_rig import LOCK, held

from dsh.world.subprocess import SUBPROCESS, Command, Exit, Size


@pytest.fixture
async def world(rig, world_patch):
    env = {"PLAIN": "kept", "MY_API_KEY": "canary-4417", "DATABASE": "postgres://me:canary-4418@db/x"}
    return await rig(patch=world_patch(env), env=env)


async def sh(world, text, owner=None, **options):
    command = Command(["/bin/sh", "-c", text], str(world.workspace), **options)
    return await world.ctx[SUBPROCESS].spawn(owner or world.ctx, command)


async def read(stream, until=None):
    data = b""
    while not (until and until in data) and (more := await stream.read(65536)):
        data += more
    return data


async def test_streams_and_exit_code(world):
    process = await sh(world, "pwd; echo bad >&2; exit 3")
    assert await read(process.stdout) == f"{world.workspace}\n".encode()
    assert await read(process.stderr) == b"bad\n"
    assert await process.wait() == Exit(3)
    assert await process.survivors() == []


async def test_merged_streams_stay_in_order(world):
    process = await sh(world, "echo 1; echo 2 >&2; echo 3", merge=True)
    assert (await read(process.stdout), await read(process.stderr)) == (b"1\n2\n3\n", b"")


async def test_a_signal_is_not_an_exit_code(world):
    assert await (await sh(world, "kill -TERM $$")).wait() == Exit(signal=signal.SIGTERM)


async def test_input_larger_than_a_pipe(world):
    process = await sh(world, "cat", stdin=True)
    output = asyncio.create_task(read(process.stdout))
    await process.write(b"x" * 1_000_000)
    process.close_stdin()
    assert await output == b"x" * 1_000_000


async def test_no_input_and_no_terminal(world):
    process = await sh(world, "cat; (: </dev/tty) 2>/dev/null || echo none")
    assert await read(process.stdout) == b"none\n"


async def test_a_terminal_can_be_typed_into_and_resized(world):
    process = await sh(world, "stty size </dev/tty; read x; stty size; echo got $x", pty=Size(24, 80))
    assert b"24 80" in await read(process.stdout, b"\n")
    process.resize(Size(30, 100))
    await process.write(b"hi\n")
    assert b"30 100\r\ngot hi" in await read(process.stdout)


async def test_credentials_are_withheld(world):
    output = await read((await sh(world, "env", env={"EXTRA": "added", "LANG": None})).stdout)
    assert b"PLAIN=kept" in output
    assert b"EXTRA=added" in output
    assert b"canary" not in output
    assert b"\nLANG=" not in output
    assert world.ctx[SUBPROCESS].withheld()["MY_API_KEY"] == "canary-4417"


async def test_finding_and_missing_programs(world):
    subprocess = world.ctx[SUBPROCESS]
    assert (await subprocess.which("sh")).endswith("/sh")
    assert await subprocess.which("no-such-program") is None
    with pytest.raises(FileNotFoundError):
        await subprocess.spawn(world.ctx, Command(["no-such-program"], "/"))


@pytest.mark.parametrize("launcher", ["", "setsid"])
async def test_wait_ends_with_the_leader_and_stop_ends_the_rest(world, launcher):
    process = await sh(world, f"{LOCK} {launcher} sh -c 'echo up; exec sleep 60' &")
    await read(process.stdout, b"up")
    assert await process.wait() == Exit(0)
    assert len(await process.survivors()) == 1
    await process.stop()
    await process.stop()
    assert not held(world.workspace)


async def test_stop_asks_first_and_then_kills(world):
    process = await sh(world, "trap 'touch asked' TERM; echo ready; while :; do sleep 0.05; done")
    await read(process.stdout, b"ready")
    await process.stop()
    assert await process.wait() == Exit(signal=signal.SIGKILL)
    assert (world.workspace / "asked").exists()


async def test_a_process_ends_with_its_owner(world):
    process = await sh(world, "sleep 60", world.agent.ctx)
    await world.agent.dispose()
    assert await process.wait() == Exit(signal=signal.SIGTERM)
