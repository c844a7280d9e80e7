import pytest

from cordis import Context


@pytest.fixture
async def root():
    ctx = Context()
    yield ctx
    await ctx.fiber.dispose()
