"""HTTP servers on loopback, in the test's own event loop."""

from contextlib import AsyncExitStack

import pytest
from aiohttp import web


@pytest.fixture
async def serve():
    """Gives a function that serves a handler, and returns its port."""
    async with AsyncExitStack() as stack:

        async def start(handler):
            runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            return runner.addresses[0][1]

        yield start
