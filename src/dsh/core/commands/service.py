"""Keeps the slash commands, runs them and logs what they say."""

import re
from collections.abc import Mapping

from cordis import Context, CordisError, Effect, Registry, Service, describe, did_you_mean
from cordis.errors import blame, log
from dsh.core.agent import Agent
from dsh.core.commands import COMMAND_RAN, COMMANDS, Command, CommandRan, Output, UnknownCommandError
from dsh.core.ui import TableCard

_LINE = re.compile(r"/([A-Za-z][\w:-]*)(?:\s+(.*))?", re.DOTALL)


class CommandService(Service):
    key = COMMANDS

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._commands = Registry[Command]("command")
        self.register(ctx, Command("help", "List the commands", self._help))

    def register(self, owner: Context, command: Command) -> Effect:
        return self._commands.add(owner, command.name, command)

    def available(self, agent: Agent) -> Mapping[str, Command]:
        return {name: entry.value for name, entry in self._commands.visible(agent.id).items()}

    def is_command(self, line: str) -> bool:
        return bool(_LINE.fullmatch(line))

    async def run(self, agent: Agent, line: str) -> Output:
        entries = self._commands.visible(agent.id)
        name, text = match.groups("") if (match := _LINE.fullmatch(line)) else (line, "")
        if name not in entries:
            hint = did_you_mean(name, entries) or " /help lists them. To send this as a prompt, start it with a space."
            raise UnknownCommandError(f"there is no command /{name}.{hint}")
        command = entries[name].value
        try:
            if command.needs_idle and agent.status != "idle":
                raise CordisError(f"/{name} cannot run during a turn. Wait for the turn, or stop it.")
            given = await command.run(agent, text.strip())
            output = Output(given) if isinstance(given, str) else given
        except Exception as error:
            blame(error, entries[name].owner.fiber.name)
            log.debug("/%s failed", name, exc_info=error)
            output = Output(describe(error), failed=True)
        return COMMAND_RAN.read(agent.session.append(COMMAND_RAN, CommandRan(line, output))).output

    async def _help(self, agent: Agent, text: str) -> Output:
        rows = [
            [f"/{name} {command.usage}".strip(), command.summary] for name, command in self.available(agent).items()
        ]
        return Output(cards=[TableCard(["Command", "What it does"], rows)])


apply = CommandService
