"""Shared by the tests of the file tools."""

from dsh.testing.model import Step


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path.resolve()


async def reply(dsh, *calls):
    """The results of the calls of one reply."""
    return (await dsh.run(Step(calls=calls), Step(text="Done."))).results
