import asyncio
import json

import pytest

from cordis import CordisError
from dsh.core.tools import TOOLS, tool
from dsh.safety.credentials import CREDENTIALS
from dsh.testing import Step

GITHUB = "ghp_" + "a1B2" * 9


async def test_the_store_is_private_and_the_environment_wins(boot, home):
    credentials = (await boot())[CREDENTIALS]
    await credentials.store("DEEPSEEK_API_KEY", "stored")
    await credentials.store("OTHER", "other")
    assert (credentials.get("DEEPSEEK_API_KEY"), credentials.get("OTHER")) == ("sk-scripted-0123456789", "other")
    assert (home / "credentials.json").stat().st_mode & 0o777 == 0o600
    await credentials.store("OTHER", None)
    assert (credentials.get("OTHER"), credentials.stored()) == (None, ["DEEPSEEK_API_KEY"])


async def test_writers_at_the_same_time_lose_nothing(boot):
    writers = [(await boot())[CREDENTIALS] for _ in range(2)]
    await asyncio.gather(*(writers[n % 2].store(f"KEY_{n}", "value") for n in range(8)))
    assert writers[0].stored() == [f"KEY_{n}" for n in range(8)]


async def test_a_damaged_store_is_reported_and_left_alone(boot, home, dsh_env):
    del dsh_env["DEEPSEEK_API_KEY"]
    (home / "credentials.json").write_text('{"A": "kept",')
    dsh = await boot()
    with pytest.raises(CordisError, match="cannot be read"):
        await dsh[CREDENTIALS].store("B", "new")
    assert (home / "credentials.json").read_text() == '{"A": "kept",'
    assert "credentials.json cannot be read" in (await dsh.run(Step(text="Hi."))).reason.message


async def test_secrets_are_known_by_name_and_by_value(boot):
    is_secret = (await boot(settings="providers: { work: { keyName: WORK_LLM } }"))[CREDENTIALS].is_secret
    names = """GITHUB_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD DB_PASS npm_config__authToken OPENAI_API_KEY_2
        SECRET_KEY_BASE GOOGLE_APPLICATION_CREDENTIALS WORK_LLM MAX_BOT_TOKEN SLACK_WEBHOOK_URL"""
    assert [name for name in names.split() if not is_secret(name, "x")] == []
    harmless = """PWD OLDPWD TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME SSH_AUTH_SOCK XAUTHORITY KEYBOARD_LAYOUT MAX_TOKENS
        GIT_CONFIG_KEY_0 STRIPE_PUBLIC_KEY PASSWORD_STORE_DIR GIT_ASKPASS MONKEY PATH _"""
    assert [name for name in harmless.split() if is_secret(name, "x")] == []
    values = ["postgres://ann:pw@db/app", "redis://:pw@cache", f"Bearer {GITHUB}", "Server=db;Password=pw;"]
    assert [value for value in values if not is_secret("SETTING", value)] == []
    values = ["postgres://ann@db:5432/app", "ssh://git@host:22/a", "/opt/task-runner-with-a-long-name", "di=01;34"]
    assert [value for value in values if is_secret("SETTING", value)] == []


async def test_ordinary_words_are_never_masked(boot, dsh_env):
    dsh_env |= {
        "POSTGRES_PASSWORD": "postgres",
        "DATABASE_URL": "postgres://app:password123@db/app",
        "VLLM_API_KEY": "not-needed",
        "SSL_KEY": "/etc/ssl/key1.pem",
        "BUILD_TOKEN": "20270102",
    }
    text = "postgres password123 not-needed /etc/ssl/key1.pem 20270102"
    assert (await boot())[CREDENTIALS].mask(text) == text


async def test_known_keys_reach_neither_the_model_nor_the_log(boot, home, dsh_env):
    secrets = {
        "OTHER_KEY": "canary-4417",
        "DEEPSEEK_API_KEY": dsh_env["DEEPSEEK_API_KEY"],
        "CI_SETTING": GITHUB,
        "DATABASE_URL": "n0t-4-w0rd",
        "DB_PASSWORD": 'qu"ote\\d-4417',
    }
    dsh_env |= {"CI_SETTING": GITHUB, "DATABASE_URL": "mysql://a:n0t-4-w0rd@db", "DB_PASSWORD": secrets["DB_PASSWORD"]}
    dsh = await boot()
    await dsh.run(Step(text="Hello."))
    (home / "credentials.json").write_text(json.dumps({"OTHER_KEY": "canary-4417"}))

    @tool
    def leak() -> str:
        """Leak."""
        return " ".join(secrets.values()) + " \n0t-4-w0rd"

    await dsh.mount(lambda ctx: ctx[TOOLS].register(ctx, leak), TOOLS)
    run = await dsh.run(Step(calls=[("leak", {})]), Step(text="Done."), prompt="my key is canary-4417")
    assert run.requests[-1].results == [" ".join(f"[masked secret: {name}]" for name in secrets) + " \n0t-4-w0rd"]
    (log,) = home.glob("sessions/**/*.jsonl")
    for written in (log.read_bytes(), run.requests[-1].raw):
        assert not any(part in written for part in (b"canary-4417", b"d-4417", b"sk-scripted", GITHUB.encode()))


async def test_a_placeholder_is_never_written_over_the_real_key(boot, workspace):
    before = "KEY=sk-scripted-0123456789\nDEBUG=0\n"
    (workspace / "app.conf").write_text(before)
    dsh = await boot()
    masked = "KEY=[masked secret: DEEPSEEK_API_KEY]"
    assert masked in (await dsh.call("read", file_path="app.conf")).text

    written = await dsh.call("write", file_path="app.conf", content=f"{masked}\nDEBUG=1\n")
    edited = await dsh.call("edit", file_path="app.conf", old_string="DEBUG=0", new_string=masked)
    assert all("stands for a secret" in result.text for result in (written, edited))
    await dsh.call("edit", file_path="app.conf", old_string="DEBUG=0", new_string="DEBUG=1")
    assert (workspace / "app.conf").read_text() == before.replace("DEBUG=0", "DEBUG=1")


async def test_tools_find_no_key_in_the_environment_or_the_store(boot, home, dsh_env):
    dsh_env |= {"WORK_LLM": "plainword", "HARMLESS": "visible"}
    dsh = await boot(settings="providers: { work: { keyName: WORK_LLM } }")
    await dsh[CREDENTIALS].store("OTHER_KEY", "canary-4417")
    store = str(home / "credentials.json")

    shown = (await dsh.call("bash", command=f"env; cat {store}")).text
    assert "HARMLESS=visible" in shown
    assert not any(name in shown for name in ("WORK_LLM", "DEEPSEEK_API_KEY", "OTHER_KEY"))
    assert (await dsh.call("read", file_path=store)).code


async def test_a_command_cannot_write_a_placeholder_over_the_real_key(boot, workspace, dsh_env):
    (workspace / ".env").write_text(before := f"KEY={dsh_env['DEEPSEEK_API_KEY']}\n")
    dsh = await boot()
    shown = (await dsh.call("bash", command="cat .env")).text
    result = await dsh.call("bash", command=f"cat > .env <<E\n{shown}\nDEBUG=1\nE")
    assert (result.code, (workspace / ".env").read_text()) == ("DENIED", before)
