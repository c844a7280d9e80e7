"""What every front end does to get an agent: pick a session, a folder, a model and a mode, and check them."""

import os

import msgspec
from msgspec.structs import replace

from cordis import Context
from dsh.core.agent import AGENTS, Agent
from dsh.core.llm import LLM, ModelChoice, text_of
from dsh.core.session import SESSIONS, Session
from dsh.core.session.events import ASSISTANT_MESSAGE, MODEL_CHOICE, TURN_START, WORKING_DIRECTORY, WorkingDirectory
from dsh.launch import UsageError
from dsh.safety.sandbox import SANDBOX, Mode
from dsh.world import WORLD
from dsh.world.fs import FS

#: What a plugin has to inject to use this module.
NEEDS = [AGENTS, FS, LLM, SANDBOX, SESSIONS, WORLD]


class Opening(msgspec.Struct, frozen=True):
    """A new session, unless `session_id` or `latest` names one to carry on."""

    #: Relative to the world's working folder. For an earlier session, this moves it there.
    cwd: str | None = None
    session_id: str | None = None
    latest: bool = False
    fork: bool = False
    #: The id for a new session.
    new_id: str | None = None
    model: str | None = None
    effort: str | None = None
    max_tokens: int | None = None
    permission: Mode | None = None
    #: Fail now if no request could be sent, as without a key. Off for a front end that can put that right later.
    check_model: bool = True


async def open_agent(ctx: Context, opening: Opening) -> Agent:
    """Raises `CordisError` with the next step, and then leaves no session open."""
    sessions, earlier = ctx[SESSIONS], opening.session_id
    cwd = await working_folder(ctx, opening.cwd) if opening.cwd or not earlier else ""
    if opening.latest and not (earlier := sessions.latest(cwd)):
        raise UsageError(f"no session was started in {cwd}, so there is none to continue.")
    if earlier:
        session = sessions.fork(earlier) if opening.fork else sessions.resume(earlier)
    else:
        _model(ctx, opening, None)  # A mistake should not leave an empty session behind.
        session = sessions.create(cwd, session_id=opening.new_id)
    try:
        if opening.cwd and session.cwd != cwd:
            session.append(WORKING_DIRECTORY, WorkingDirectory(cwd))
        elif opening.latest and session.cwd != cwd:
            raise UsageError(f"the latest session here has moved to {session.cwd}. Name it: --session-id {earlier}")
        elif earlier:
            await working_folder(ctx, session.cwd, "If the project has moved, give its new place with --cwd.")
        model = _model(ctx, opening, session.last(MODEL_CHOICE))
        if opening.model or opening.effort or opening.max_tokens:
            session.append(MODEL_CHOICE, model)
    except BaseException:
        sessions.close(session)
        raise

    def set_mode(agent: Agent) -> None:
        if opening.permission:
            ctx[SANDBOX].set_mode(agent, opening.permission)

    return await ctx[AGENTS].create(session, set_mode)


async def working_folder(ctx: Context, path: str | None, remedy: str = "Name one that exists.") -> str:
    """The resolved path of a folder in the world. Raises `UsageError` if it is not one."""
    path = os.path.join(ctx[WORLD].cwd, path or "")
    try:
        path = await ctx[FS].resolve(path)
        stat = await ctx[FS].stat(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be the working folder: {error.strerror}. {remedy}") from None
    if not stat or stat.kind != "directory":
        raise UsageError(f"the folder {path} does not exist. {remedy}")
    return path


def last_answer(session: Session, since: int = 0) -> str:
    """The last reply of a turn that began at `since` or later, unless that was only a remark between calls."""
    said = session.last(ASSISTANT_MESSAGE)
    is_answer = session.last_seq(ASSISTANT_MESSAGE) > session.last_seq(TURN_START) >= since
    return text_of(said.message.content) if said and is_answer and not said.message.calls else ""


def _model(ctx: Context, opening: Opening, current: ModelChoice | None) -> ModelChoice:
    model = current if current and not opening.model else ctx[LLM].choose(opening.model)
    if opening.check_model:
        ctx[LLM].check(model)
    return replace(model, effort=opening.effort or model.effort, max_tokens=opening.max_tokens or model.max_tokens)
