import json
import os
import signal
import termios

import pytest

from dsh.testing import Step

KEY = "sk-typed-0123456789"


@pytest.fixture
def terminal():
    keyboard, device = os.openpty()
    yield keyboard, device
    os.close(keyboard)
    os.close(device)


async def test_a_piped_key_is_stored_used_listed_and_removed(cli, boot, dsh_env):
    del dsh_env["DEEPSEEK_API_KEY"]
    assert cli("login", input=f"\ufeff{KEY}\r\n").stdout == "Stored the key for deepseek-official.\n"
    dsh = await boot()
    assert (await dsh.run(Step(text="Hello."))).requests[0].headers["x-api-key"] == KEY

    listing = cli("login", "--list").stdout
    assert listing.splitlines()[0] == "deepseek-official  key stored"
    assert "no key (OPENAI_API_KEY)" in listing
    assert KEY not in listing

    assert cli("login", "--remove").returncode == 0
    assert "There is no API key" in (await dsh.run(Step(text="Hello."))).reason.message


@pytest.mark.parametrize(
    ("arguments", "piped", "complaint"),
    [
        (["antropic"], KEY, "Did you mean 'anthropic'?"),
        (["openai", KEY], "", "the key is not an argument"),
        (["openai"], "\n", "No key was given"),
        (["openai"], f"export KEY={KEY}", "That is not a key"),
    ],
)
def test_a_mistake_stores_nothing_and_does_not_repeat_the_key(cli, home, arguments, piped, complaint):
    result = cli("login", *arguments, input=piped)
    assert result.returncode == 2
    assert complaint in result.stderr
    assert KEY not in result.stderr
    assert not (home / "credentials.json").exists()


def test_a_typed_key_is_not_shown(cli, home, terminal):
    keyboard, device = terminal
    with cli.start("login", "openai", stdin=device) as process:
        assert process.stderr.read(len("API key for openai")) == "API key for openai"
        os.write(keyboard, f"{KEY}\n".encode())
        assert process.wait() == 0
    os.write(device, b"end")
    assert os.read(keyboard, 1000) == b"end"
    assert json.loads((home / "credentials.json").read_text()) == {"OPENAI_API_KEY": KEY}


def test_an_interrupt_at_the_prompt_restores_the_terminal(cli, terminal):
    _, device = terminal
    with cli.start("login", stdin=device) as process:
        process.stderr.read(len("API key"))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert termios.tcgetattr(device)[3] & termios.ECHO
