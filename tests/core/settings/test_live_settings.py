import pytest

from cordis import ConfigError
from dsh.core.settings import SETTINGS
from dsh.launch import UsageError
from dsh.testing import Step


async def model_used(app):
    return (await app.run(Step(text="Hi."))).requests[0].body["model"]


async def test_a_change_applies_at_the_next_step_and_a_broken_one_changes_nothing(boot, home, caplog):
    app = await boot()
    assert await model_used(app) == "deepseek-flash"
    (home / "settings.yml").write_text("model: deepseek-official/deepseek-v4-pro\n")
    assert await model_used(app) == "deepseek-v4-pro"
    (home / "settings.yml").write_text("model: [\n")
    assert await model_used(app) == "deepseek-v4-pro"
    assert "not valid YAML" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("\nmodle: x", r"settings.yml:2: unknown setting 'modle'\. Did you mean 'model'\?"),
        ("approval: nevr", r"settings.yml:1: .*Did you mean 'never'\?"),
        ("providers:\n  mine:\n    baseUrll: x", r"settings.yml:\d: .*Did you mean 'baseUrl'\?"),
        ("- model", "settings.yml:1: expected keys and values"),
    ],
)
async def test_a_mistake_stops_the_start_with_its_line(boot, settings, message):
    with pytest.raises(UsageError, match=message):
        await boot(settings=settings)


async def test_a_write_applies_and_an_invalid_one_is_refused(boot, home):
    app = await boot(settings="# Mine.\n")
    await app[SETTINGS].write(["model"], "deepseek-official/deepseek-v4-pro")
    with pytest.raises(ConfigError, match="not one of the allowed values"):
        await app[SETTINGS].write(["approval"], "sometimes")
    assert (home / "settings.yml").read_text() == "# Mine.\nmodel: deepseek-official/deepseek-v4-pro\n"
    assert await model_used(app) == "deepseek-v4-pro"
