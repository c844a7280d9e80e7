"""A session's request body, kept between steps so that each one encodes only its new messages."""

from binascii import b2a_base64

from cordis import CordisError
from dsh.core.data import encode
from dsh.core.llm import Endpoint, Image, Message, ModelError, Request, Usage, UserMessage
from dsh.core.llm.requests import BYTES_PER_TOKEN, TOKENS_PER_IMAGE
from dsh.core.llm.wire import Format
from dsh.core.llm.wire.history import fitted

#: The body is kept in pieces of about this size. Joining them would copy the whole history at every step.
_PIECE_BYTES = 48_000


class Body:
    def __init__(self, format: Format, endpoint: Endpoint, request: Request) -> None:
        self._for = format, endpoint, request.header
        self.opening = opening = format.opening(endpoint, request)
        fields = encode(opening.fields | (endpoint.model.body or {}))
        #: They end inside the list that holds the history.
        self._pieces = [b'%s,"%s":%s' % (fields[:-1], opening.history_field.encode(), encode(opening.preamble)[:-1])]
        self._messages: list[Message] = []
        self._tokens = len(self._pieces[0]) // BYTES_PER_TOKEN

    @classmethod
    def of(cls, format: Format, endpoint: Endpoint, request: Request) -> "Body":
        """The session's body if `request` extends it, or else a new one."""
        body = request.cache.get(__name__)
        # Comparing is cheap: what has not changed is the same object.
        if not (
            isinstance(body, cls)
            and body._for == (format, endpoint, request.header)
            and body._messages == list(request.messages[: len(body._messages)])
            and not body._splits_the_users_turn(request)
        ):
            body = request.cache[__name__] = cls(format, endpoint, request)
        body._extend(request)
        return body

    def encoded(self) -> list[bytes]:
        limit = self._output_limit()
        end = b'],"%s":%d}' % (self.opening.limit_field.encode(), limit) if limit else b"]}"
        return [*self._pieces[:-1], self._pieces[-1] + end]

    def measured(self, usage: Usage | None) -> None:
        """Replace the estimate of the prompt's size with the provider's count."""
        if usage and usage.prompt:
            self._tokens = usage.prompt

    def _splits_the_users_turn(self, request: Request) -> bool:
        """As after a request that got no reply."""
        if not (self._messages and isinstance(self._messages[-1], UserMessage)):
            return False
        new = fitted(request.messages[len(self._messages) :], self._for[1], request)
        return bool(new) and isinstance(new[0], UserMessage)

    def _extend(self, request: Request) -> None:
        format, endpoint, _ = self._for
        image_sizes: list[int] = []

        def base64(image: Image) -> str:
            try:
                text = b2a_base64(request.attachment(image.digest), newline=False).decode()
            except CordisError as error:
                raise ModelError("image", f"An image in the conversation cannot be read: {error}") from None
            image_sizes.append(len(text))
            return text

        new = request.messages[len(self._messages) :]
        added = encode(list(format.entries(endpoint, fitted(new, endpoint, request), base64)))[1:-1]
        if added and not self._pieces[-1].endswith(b"["):
            added = b"," + added
        if added and len(self._pieces[-1]) > _PIECE_BYTES:
            self._pieces.append(added)
        else:
            self._pieces[-1] += added
        self._messages += new
        self._tokens += (len(added) - sum(image_sizes)) // BYTES_PER_TOKEN + len(image_sizes) * TOKENS_PER_IMAGE

    def _output_limit(self) -> int | None:
        """As much as is wanted and fits beside the prompt. If nothing says how much, the server knows best."""
        _, endpoint, header = self._for
        if not (header.model.max_tokens or endpoint.model.max_output or self.opening.least_limit):
            return None
        info = endpoint.model.info
        room = info.context_window - self._tokens - info.context_window // 100
        # With next to no room, an overflow that compaction can answer is better than a reply of a few words.
        least = max(min(info.context_window // 16, 8192), self.opening.least_limit)
        return min(header.model.max_tokens or info.max_output, max(room, least))
