"""The command line of `dsh web`."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from dsh.launch import Host
from dsh.launch.arguments import Parser


class Listening(msgspec.Struct, frozen=True):
    port: int
    host: str = "127.0.0.1"
    allow_host: Sequence[str] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    insecure: bool = False
    new_token: bool = False
    no_open: bool = False


def parse(host: Host, args: Sequence[str]) -> Listening:
    parser = Parser(host, "Open the app in a browser.")
    add = parser.add_argument
    add("--port", type=int, default=3080, help="default: 3080; 0 takes any free one")
    add("--host", default="127.0.0.1", help="the address to listen on; any but loopback needs TLS or --insecure")
    add("--no-open", action="store_true", help="print the link, and start no browser")
    add("--tls-cert", type=Path, metavar="FILE", help="serve HTTPS with this certificate chain (PEM)")
    add("--tls-key", type=Path, metavar="FILE", help="its private key, unless that is in the same file")
    add("--insecure", action="store_true", help="serve another interface without TLS: the token travels in the clear")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a name by which browsers reach this server")
    add("--new-token", action="store_true", help="replace the token, which signs every browser out")
    options = parser.parse_args(args)
    if options.tls_key and not options.tls_cert:
        parser.error("--tls-key needs --tls-cert")
    return Listening(**vars(options))
