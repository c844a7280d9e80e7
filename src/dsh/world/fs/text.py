"""Text as it is stored: its encoding, byte order mark and line endings."""

import codecs
from typing import Annotated

import msgspec

from dsh.core.tools import ToolError

EncodingName = Annotated[str | None, "If not UTF-8, e.g. gbk."]

# UTF-32 comes first, since its mark starts like UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
#: For each codec that would add a mark of its own, one that does not.
_UNMARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}


class Encoding(msgspec.Struct, frozen=True):
    """Bytes that do not decode become lone surrogates, which encode as the same bytes again."""

    codec: str
    mark: bytes = b""
    #: Neither a mark nor the caller named it.
    assumed: bool = False

    @classmethod
    def of(cls, data: bytes, name: str | None = None) -> "Encoding":
        """What a byte order mark names, else `name`, else UTF-8."""
        for mark, codec in _MARKS.items():
            if data.startswith(mark):
                return cls(codec, mark)
        if not name:
            return cls("utf-8", assumed=True)
        try:
            b"\n\0\0\0".decode(name, "replace")  # Also fails for a codec that is not for text, such as zlib.
        except (LookupError, ValueError):
            message = f"'{name}' is not a known encoding. Try one such as cp1252, gbk or shift_jis."
            raise ToolError(message, "FS_ENCODING") from None
        codec = codecs.lookup(name).name
        return cls(_UNMARKED.get(codec, codec))

    def decoder(self) -> codecs.IncrementalDecoder:
        """For showing what follows the mark, piece by piece. It never fails."""
        return codecs.getincrementaldecoder(self.codec)("replace" if self._wide else "surrogateescape")

    def shown(self, data: bytes, *, whole: bool = True) -> str:
        """The text of a file or, unless `whole`, of its start. It never fails."""
        return self.decoder().decode(data[len(self.mark) :], whole)

    def decode(self, data: bytes) -> str:
        """The text of a whole file. Raises unless `encode` gives the very same bytes back."""
        try:
            text = data[len(self.mark) :].decode(self.codec, self._lossless)
            if self.codec == "utf-8" or self.encode(text) == data:
                return text
        except UnicodeError:
            pass
        message = f"the file is not exactly {self.codec}, so saving it as that would change other bytes."
        raise ToolError(f"{message} Give its real encoding, or use bash.", "FS_ENCODING")

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, self._lossless)

    def check(self, new: str, beside: str) -> None:
        """Raise unless the model's text can safely go into a file that holds `beside`."""
        try:
            new.encode(self.codec)
        except UnicodeEncodeError as error:
            message = f"{new[error.start]!a} cannot be written as {self.codec}. Nothing was changed."
            raise ToolError(message, "FS_ENCODING") from None
        if not new.isascii():
            self.require_known(beside)

    def require_known(self, text: str) -> None:
        if self.assumed and has_strays(text):
            message = "the file is not valid UTF-8, and this change depends on what it is. Repeat it with `encoding`."
            raise ToolError(message, "FS_ENCODING")

    @property
    def _wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    @property
    def _lossless(self) -> str:
        return "surrogatepass" if self._wide else "surrogateescape"


def has_strays(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def is_binary(text: str) -> bool:
    return "\0" in text[:8000]


def usual_ending(text: str) -> str:
    """A lone CR ends lines only in a file that has no LF."""
    if "\r" not in text:
        return "\n"
    if "\n" not in text:
        return "\r"
    return "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"


def with_plain_endings(text: str) -> str:
    return text.replace("\r\n" if "\n" in text else "\r", "\n") if "\r" in text else text


def shared_ends(old: str, new: str) -> tuple[int, int]:
    """How many characters the two have in common at the start, and then at the end."""
    start = _shared_start(old, new)
    return start, _shared_start(old[start:][::-1], new[start:][::-1])


def _shared_start(old: str, new: str) -> int:
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if old.startswith(new[low:middle], low) else (low, middle - 1)
    return low


def size_in_words(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} bytes"
