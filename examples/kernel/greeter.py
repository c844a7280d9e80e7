"""A service, with no agent in sight."""

from cordis import Context, Key, Options, Service

GREETER: Key["Greeter"] = Key("greeter")


class Greeter(Service):
    key = GREETER

    class Config(Options):
        word: str = "Hello"

    def __init__(self, ctx: Context, config: Config) -> None:
        super().__init__(ctx)
        self.word = config.word

    def greet(self, name: str) -> str:
        return f"{self.word}, {name}!"
