import pytest

from dsh.core.ui.markdown import to_html


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x onerror=alert(1)>",
        "[a](javascript:alert(1)) [b](JaVa&#115;cript:x) <data:text/html,x> [c](/api/delete) [d](//host/x)",
        "![a](data:image/png;base64,AAAA)",
        '```"><img src=x>\n<img src=x>\n```',
        "```html\n<img src=x>\n```",
    ],
)
def test_text_never_becomes_an_image_or_a_link_that_acts(text):
    assert "<img" not in to_html(text)
    assert "<a" not in to_html(text)


def test_a_remote_image_is_only_a_link():
    assert to_html('![<b>"](https://example.invalid/a.png)') == (
        '<p><a href="https://example.invalid/a.png" rel="noopener noreferrer nofollow" target="_blank">'
        "[image: &lt;b&gt;&quot;]</a></p>\n"
    )


def test_tables_and_code_need_no_inline_styles():
    html = to_html("| a |\n|--:|\n| 1 |\n\n```python\ndef f(): ...\n```")
    assert '<td class="right">1</td>' in html
    assert '<span class="k">def</span>' in html
    assert "style" not in html
