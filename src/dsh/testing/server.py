"""The HTTP side of the scripted model: a loopback server that can misbehave, and that stops at once."""

from __future__ import annotations

import asyncio
import json
import socket
import socketserver
import ssl
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from dsh.core.data import Json
from dsh.testing.history import read_history
from dsh.testing.script import Exchange, Raw, Step
from dsh.testing.streams import data


class Server(socketserver.ThreadingTCPServer):
    """As a context manager, it serves from threads."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, port: int, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.port: int = self.socket.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.closing = threading.Event()
        #: Each is released once for every stream that stalls, and for every stalled one that its client drops.
        self.stalls = threading.Semaphore(0)
        self.hangups = threading.Semaphore(0)
        self._connections: set[socket.socket] = set()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def respond(self, exchange: Exchange) -> tuple[Raw, Step]:
        """The response, and the step that sets its pace."""
        raise NotImplementedError

    async def stalled(self, timeout: float = 30) -> None:
        """Wait until one more stream has sent its first part and gone quiet."""
        if not await asyncio.to_thread(self.stalls.acquire, timeout=timeout):
            raise TimeoutError("no stream of the scripted model stalled")

    async def hung_up(self, timeout: float = 30) -> None:
        """Wait until the client has dropped one more stalled stream."""
        if not await asyncio.to_thread(self.hangups.acquire, timeout=timeout):
            raise TimeoutError("no stalled stream of the scripted model was dropped")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop listening, and drop every connection."""
        if self.closing.is_set():
            return
        self.closing.set()
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", self.port)).close()  # Wakes the thread that accepts.
        self._thread.join()
        self.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _serve(self) -> None:
        while not self.closing.is_set():
            self.handle_request()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Clients may hang up.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_POST(self) -> None:
        length = int(self.headers["content-length"])
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionAbortedError
        received, body = time.perf_counter(), json.loads(raw)
        headers = {name.lower(): value for name, value in self.headers.items()}
        exchange = Exchange(self.path, headers, raw, body, read_history(body), received, self.client_address[1])
        response, step = self.server.respond(exchange)
        self.send_response(response.status)
        if response.body is None:
            self._head({"content-type": "text/event-stream", "transfer-encoding": "chunked", **response.headers})
            self._stream(exchange, response, step)
        else:
            whole = (response.body if isinstance(response.body, str) else json.dumps(response.body)).encode()
            self._head({"content-type": "application/json", "content-length": str(len(whole)), **response.headers})
            self.wfile.write(whole)

    def _head(self, headers: dict[str, str]) -> None:
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, exchange: Exchange, response: Raw, step: Step) -> None:
        frames = [_bytes(frame) for frame in response.frames]
        exchange.began = time.perf_counter()
        if step.hold:
            self._send(exchange, frames[: len(frames) // 2], step.delay)
            del frames[: len(frames) // 2]
            self.server.stalls.release()
            while not (step.hold.wait(0.05) or self.server.closing.is_set()):
                pass
        self._send(exchange, frames, step.delay)
        if response.then == "end":
            self.wfile.write(b"0\r\n\r\n")
            return
        self.close_connection = True
        if response.then == "cut":
            return
        self.server.stalls.release()
        with suppress(OSError):
            while response.then == "comments" and not self.server.closing.wait(0.01):
                self._send(exchange, [b": keep-alive\n\n"], 0)
            self.rfile.read(1)
        self.server.hangups.release()

    def _send(self, exchange: Exchange, frames: Sequence[bytes], delay: float) -> None:
        batch = 1 if delay else 32
        for at in range(0, len(frames), batch):
            if delay and self.server.closing.wait(delay):
                raise ConnectionAbortedError
            part = b"".join(frames[at : at + batch])
            exchange.answered = time.perf_counter()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _bytes(frame: Json | str | bytes) -> bytes:
    if isinstance(frame, bytes):
        return frame
    return (frame if isinstance(frame, str) else data(frame)).encode()
