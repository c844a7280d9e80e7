"""The vendors' own SDKs judge both what we send and what the scripted model answers."""

import json

import jsonschema
import pydantic

from dsh.core.llm import Image, Text
from dsh.core.tools import TOOLS, Result, tool
from dsh.testing import Step

STEP = Step(reasoning="Hmm.", text="Calling.", calls=[("look", {}), ("echo", {"text": "a"}), ("echo", "[")], piece=5)


def request_type(wire):
    """They are slow to import, and so only where these tests run."""
    if wire == "messages":
        from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

        return MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return CompletionCreateParamsStreaming if wire == "chat" else ResponseCreateParamsStreaming


async def test_a_request_has_only_fields_and_values_that_the_vendor_declares(start, wire, model):
    provider = "anthropic" if wire == "messages" else "openai"
    entry = f"{{ format: {wire}, baseUrl: '{model.url}', keyName: DEEPSEEK_API_KEY, defaults: {{ maxOutput: 99 }} }}"
    dsh = await start(settings=f"{{ model: {provider}, effort: minimal, providers: {{ {provider}: {entry} }} }}")
    agent = await dsh.agent()
    image = Image("image/png", agent.session.attach(b"pixels"), 3, 2)

    @tool
    def look() -> Result:
        """Look."""
        return Result([image])

    await dsh.mount(lambda ctx: ctx[TOOLS].register(ctx, look), TOOLS)
    # OpenAI sends no reasoning in this format, and so gets none back.
    step = Step(STEP.text, calls=STEP.calls) if wire == "chat" else STEP
    agent.followup([Text(dsh.script(step, Step(text="Done."))), image])
    assert (await agent.idle()).kind == "completed"

    schema = pydantic.TypeAdapter(request_type(wire)).json_schema()
    for shape in (schema, *schema["$defs"].values()):
        shape.setdefault("additionalProperties", False)
    jsonschema.Draft202012Validator(schema).validate(model.exchanges[-1].body)


def read_by_sdk(wire, url):
    """The text, and each call's arguments."""
    options = {"base_url": url, "api_key": "k", "_strict_response_validation": True}
    asked = [{"role": "user", "content": "[[s]]"}]
    if wire == "messages":
        import anthropic

        with (
            anthropic.Anthropic(**options) as client,
            client.messages.stream(model="m", max_tokens=9, messages=asked) as stream,
        ):
            _, text, *calls = stream.get_final_message().content
        return text.text, [call.input for call in calls]
    import openai

    with openai.OpenAI(**options) as client:
        if wire == "chat":
            with client.chat.completions.stream(model="m", messages=asked) as stream:
                message = stream.get_final_completion().choices[0].message
            return message.content, [json.loads(call.function.arguments) for call in message.tool_calls]
        with client.responses.stream(model="m", input=asked) as stream:
            response = stream.get_final_response()
        return response.output_text, [json.loads(call.arguments) for call in response.output[2:]]


def test_the_vendors_sdk_reads_the_scripted_model_strictly(model, wire):
    model.scripts["s"] = [Step(STEP.text, STEP.reasoning, STEP.calls[:2], piece=5)]
    assert read_by_sdk(wire, model.url) == ("Calling.", [{}, {"text": "a"}])
