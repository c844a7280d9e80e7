"""Short ways to write a script's steps, and to read what came of them."""

from dsh.core.session.events import USER_MESSAGE
from dsh.testing import Step


def call(name, **arguments):
    return Step(calls=[(name, arguments)])


def bash(command, **more):
    return call("bash", command=command, **more)


def speakers(agent):
    """Who sent each message to the model, facts aside."""
    kinds = (said.message.source.kind for said in agent.session.all(USER_MESSAGE))
    return [kind for kind in kinds if kind != "fact"]
