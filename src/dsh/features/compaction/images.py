"""Takes images out of the history when they would block every later request."""

from collections.abc import Collection

from dsh.core.agent import Agent
from dsh.core.llm import AssistantMessage, Image, ModelError, Text
from dsh.core.session import Session, SessionError
from dsh.features.compaction.config import Config
from dsh.features.compaction.rewrite import substitute

#: An image's place: the index of its message in the history, and its own in that message.
Place = tuple[int, int]


def drop_refused(session: Session, error: ModelError) -> bool:
    """Remove the likeliest culprits: those whose file is gone, else those not yet answered, else all."""
    images = _images(session)
    if lost := [place for place, image in images.items() if _size(session, image) is None]:
        _drop(session, lost, "its stored file is missing")
        return True
    messages = session.surface.messages
    answered = max((index for index, each in enumerate(messages) if isinstance(each, AssistantMessage)), default=0)
    if refused := [place for place in images if place[0] >= answered] or list(images):
        _drop(session, refused, "the provider refused it", f" {error}")
    return bool(refused)


def keep_to_budget(agent: Agent, config: Config) -> None:
    """Over the budget, the oldest go until half of it is free, so that the provider's cache is seldom upset."""
    session, images = agent.session, _images(agent.session)
    known: dict[str, int] = agent.cache.get(__name__, {})
    sizes = {image.digest: known.get(image.digest) or _size(session, image) or 0 for image in images.values()}
    agent.cache[__name__] = sizes
    count, total = len(images), sum(sizes[image.digest] for image in images.values())
    if count <= config.max_images and total <= config.max_image_bytes:
        return
    oldest = []
    for place, image in images.items():
        newest_fits = count == 1 and total <= config.max_image_bytes
        if newest_fits or (count * 2 <= config.max_images and total * 2 <= config.max_image_bytes):
            break
        oldest.append(place)
        count, total = count - 1, total - sizes[image.digest]
    _drop(session, oldest, "the request held too much in images")


def _images(session: Session) -> dict[Place, Image]:
    return {
        (index, position): block
        for index, message in enumerate(session.surface.messages)
        for position, block in enumerate(message.content)
        if isinstance(block, Image)
    }


def _size(session: Session, image: Image) -> int | None:
    """In base64."""
    try:
        return len(session.journal.attachment(image.digest)) * 4 // 3
    except SessionError:
        return None


def _drop(session: Session, places: Collection[Place], reason: str, detail: str = "") -> None:
    surface, placeholder = session.surface, Text(f"[An image was removed here: {reason}.]")
    for index in sorted({index for index, _ in places}):
        if not isinstance(message := surface.messages[index], AssistantMessage):
            content = [placeholder if (index, at) in places else block for at, block in enumerate(message.content)]
            substitute(session, surface.seqs[index], message, content)
    what = "An image is" if len(places) == 1 else f"{len(places)} images are each"
    session.notice(f"{what} no longer shown to the model: {reason}.{detail}")
