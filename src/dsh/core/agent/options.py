"""The flags with which a front end's command line names a session, and says how it is to work."""

import argparse

from dsh.core.agent.opening import Opening
from dsh.safety.sandbox import MODES


def add_session_options(parser: argparse.ArgumentParser, *, picker: bool = False) -> None:
    """With `picker`, there is also `--resume`, whose value is "" if the user wants to pick."""
    session = parser.add_mutually_exclusive_group()
    session.add_argument("--session-id", metavar="ID", help="carry on that session")
    session.add_argument("--continue", dest="latest", action="store_true", help="carry on this folder's latest session")
    if picker:
        session.add_argument("--resume", nargs="?", const="", metavar="ID", help="pick a session to carry on")
    parser.add_argument("--fork", action="store_true", help="carry on in a copy, and leave that session as it is")
    parser.add_argument("--cwd", metavar="FOLDER", help="work there; this also moves a session that is carried on")
    parser.add_argument("--model", metavar="PROVIDER/MODEL", help="use this model for the rest of the session")
    parser.add_argument("--effort", metavar="LEVEL", help="how hard the model thinks, such as low, high or max")
    parser.add_argument("--permission", metavar="MODE", choices=MODES, help=f"the sandbox's mode: {', '.join(MODES)}")
    parser.add_argument(
        "--allow", metavar="RULE", action="append", default=[], help="grant a rule for this run, such as network"
    )


def opening_of(options: argparse.Namespace) -> Opening:
    return Opening(**{name: value for name, value in vars(options).items() if name in Opening.__struct_fields__})
