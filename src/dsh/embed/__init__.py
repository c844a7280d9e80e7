"""dsh inside your own process: `async with Harness() as harness`, or `with` for the synchronous form."""

from dsh.embed.conversation import Conversation, Result, RunError, Update
from dsh.embed.harness import Harness

__all__ = ["Conversation", "Harness", "Result", "RunError", "Update"]
