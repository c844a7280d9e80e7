"""The tutorial's code runs, and the reference is what the code says."""

import re
import runpy
from pathlib import Path

from dsh.core.commands import COMMANDS
from dsh.features.explain.calls import explain_calls
from dsh.safety.approval import Answer
from dsh.testing import Step

DOCS = Path(__file__).parents[1] / "docs"


async def test_the_reference_is_current():
    generated = await runpy.run_path(str(DOCS / "reference.py"))["reference"]()
    assert (DOCS / "reference.md").read_text(encoding="utf-8") == generated, "It is stale. Run: make reference"


async def test_the_tutorial(boot, tmp_path, workspace, capsys):
    text = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    for name, source in re.findall(r"```python\n# (\S+)\n(.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(source, encoding="utf-8")
    app = await boot("".join(re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)))
    asked = app.answer(Answer("allowed-once"))
    writes = [("write", {"file_path": path, "content": "x"}) for path in ("a.lock", "migrations/1.sql")]
    run = await app.run(Step(calls=[("count_words", {"text": "one two"}), *writes]), Step(text="Fini."))

    assert run.results[0].text == "2"
    assert b"Answer in French." in run.requests[0].raw
    assert (await app[COMMANDS].run(run.agent, "/tally")).text == "count_words: 1, write: 2"
    assert run.results[2].text.endswith("Remember to run the tests.")
    assert [question.reason for question in asked] == ["migrations/1.sql is a migration."]
    assert [path.name for path in workspace.iterdir()] == ["migrations"]
    assert explain_calls(run.agent.session)[1].acts[0].by == "gate"
    await boot.stop()
    assert capsys.readouterr().err == "hello\ngoodbye\n"


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
