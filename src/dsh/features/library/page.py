"""An export as one HTML file, which runs nothing and fetches nothing."""

from base64 import b64encode
from collections.abc import Callable, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dsh.core.llm import Image
from dsh.core.session import SessionError
from dsh.core.ui.markdown import to_html

_templates = Environment(
    loader=PackageLoader("dsh.features.library"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["markdown"] = lambda text: Markup(to_html(text))


def page(title: str, facts: list[str], blocks: Sequence[object], attachment: Callable[[str], bytes]) -> str:
    def inline(image: Image) -> str:
        try:
            return f"data:{image.media_type};base64,{b64encode(attachment(image.digest)).decode()}"
        except SessionError:
            return "data:,"

    return _templates.get_template("session.html").render(title=title, facts=facts, blocks=blocks, inline=inline)
