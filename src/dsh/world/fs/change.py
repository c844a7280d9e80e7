"""The `write` and `edit` tools."""

from collections.abc import Callable

import msgspec

from cordis import Context, Serial
from dsh.core.tools import TOOLS, Arguments, Call, Result, ToolError, tool
from dsh.core.ui import CallView, DiffCard
from dsh.safety.rules import RULES, Change
from dsh.safety.sandbox import SANDBOX, Justification, Permissions
from dsh.world.fs import FS, Loaded
from dsh.world.fs.access import FS_EDIT_INTENT, FS_OBSERVED, FS_WRITE_INTENT, Files, Sighting, computed, digest_of
from dsh.world.fs.diff import unified
from dsh.world.fs.splice import splice
from dsh.world.fs.text import Encoding, EncodingName, is_binary, size_in_words, usual_ending

inject = [TOOLS, FS, SANDBOX, RULES]

MAX_SIZE = 32_000_000
#: The user is shown more of a diff when asked to approve it.
_REVIEWED = 200_000


class _Draft(msgspec.Struct, frozen=True):
    before: str
    after: str
    encoding: Encoding
    #: What to tell the model, with the file's name to follow.
    report: str


def _view(arguments: Arguments) -> CallView:
    return CallView(arguments["file_path"], "edit", [arguments["file_path"]])


@tool(view=_view)
async def write(
    call: Call,
    file_path: str,
    content: str,
    encoding: EncodingName = None,
    sandbox_permissions: Permissions = None,
    justification: Justification = None,
) -> Result:
    """Create a file and its folders, or replace a file that you have read. Prefer edit for changes."""

    def draft(old: Loaded | None) -> _Draft:
        stored = Encoding.of(old.data if old else b"", encoding)
        before = stored.shown(old.data) if old else ""
        before = "" if is_binary(before) else before
        after = content.removeprefix("\ufeff") if stored.mark else content
        stored.check(after, before)
        if "\r" not in after:
            after = after.replace("\n", usual_ending(before))
        return _Draft(before, after, stored, "Replaced" if old else "Created")

    return await _change(call, file_path, FS_WRITE_INTENT, draft, sandbox_permissions, justification)


@tool(view=_view)
async def edit(
    call: Call,
    file_path: str,
    old_string: str,
    new_string: str,
    replace_all: bool = False,
    encoding: EncodingName = None,
    sandbox_permissions: Permissions = None,
    justification: Justification = None,
) -> Result:
    """Replace exact text in a file that you have read. old_string, without line numbers, must match once unless
    replace_all is set."""

    def draft(old: Loaded | None) -> _Draft:
        if old is None:
            raise ToolError(f"{file_path} does not exist. Use write to create it.", "FS_NOT_FOUND")
        if not old.whole:
            limit = size_in_words(MAX_SIZE)
            raise ToolError(f"{file_path} is larger than the {limit} that edit takes. Use bash.", "FS_TOO_LARGE")
        stored = Encoding.of(old.data, encoding)
        before = stored.decode(old.data)
        if is_binary(before):
            raise ToolError(f"{file_path} is a binary file. Use bash to change it.", "FS_BINARY")
        after, count = splice(before, old_string, new_string, everywhere=replace_all, encoding=stored)
        return _Draft(before, after, stored, "Edited" if count == 1 else f"Replaced {count} matches in")

    return await _change(call, file_path, FS_EDIT_INTENT, draft, sandbox_permissions, justification)


async def _change(
    call: Call,
    file_path: str,
    intent: Serial[Sighting, None],
    make_draft: Callable[[Loaded | None], _Draft],
    permissions: str | None,
    justification: str | None,
) -> Result:
    """The user is asked last, about a change that is known to apply; and it is written only over what was loaded."""
    agent, sandbox = call.agent, call.ctx[SANDBOX]
    files = Files(call.ctx[FS], await sandbox.policy(agent))
    path = await files.resolve(file_path)
    if file_path.endswith("/"):
        raise ToolError(f"{file_path} names a folder, not a file.", "FS_IS_DIRECTORY")
    ask = await call.ctx[RULES].review(call, Change(path))
    if not permissions:
        files.policy.check_write(path)
    old = await files.load(path, MAX_SIZE)
    size = len(old.data) if old else 0
    found = Sighting(agent, path)
    if old:
        digest = await computed(size, lambda: digest_of(old.data)) if old.whole else ""
        found = Sighting(agent, path, old.stat.version, digest)
    await agent.ctx.serial(intent, found)

    def prepare() -> tuple[_Draft, bytes, str, DiffCard]:
        draft = make_draft(old)
        data = draft.encoding.encode(draft.after)
        return draft, data, digest_of(data), DiffCard(files.shown(path), unified(draft.before, draft.after))

    # A failed match is explained at some cost, so only the smallest files stay on the event loop.
    draft, data, digest, card = await computed(size * 20 + len(call.arguments.get("content", "")), prepare)
    if permissions or ask:
        diff = await computed(size + len(data), lambda: unified(draft.before, draft.after, _REVIEWED))
        files = Files(files.fs, await sandbox.widen(call, permissions, justification, DiffCard(card.path, diff), ask))
    written = await files.write(path, data, expect=found.version)
    agent.ctx.emit(FS_OBSERVED, Sighting(agent, path, written.version, digest))
    return Result.of(f"{draft.report} {card.path}.", card)


def apply(ctx: Context) -> None:
    for offered in (write, edit):
        ctx[RULES].reviews_itself(ctx, offered.name)
        ctx[TOOLS].register(ctx, offered)
