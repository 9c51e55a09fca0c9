"""The tools, prompts and resources that the official conformance suite looks for, on the public API."""

import argparse
import dataclasses
import io
import itertools
import struct
import wave
import zlib
from pathlib import Path
from typing import Annotated, Literal

import anyio

from mcp_adapters import Context, Header, InputRequired, ProtocolError, Server, ToolError
from mcp_core.models import AudioContent, EmbeddedResource, ImageContent, TextResourceContents

server = Server("conformance", "1.0.0")
server.add_skills(Path(__file__).parents[2] / "docs" / "examples" / "skills")
serial = itertools.count()


def one_pixel():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress(b"\0\0\0\xff")) + chunk(b"IEND", b"")


def silence():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(160))
    return file.getvalue()


PICTURE = ImageContent(one_pixel(), "image/png")


def embedded(uri):
    return EmbeddedResource(TextResourceContents(uri, "Carried along with the result.", "text/plain"))


def form(**fields):
    return {"type": "object", "properties": fields}


def asking_for(name):
    params = {"message": f"Your {name}?", "requestedSchema": form(**{name: {"type": "string"}})}
    return {"method": "elicitation/create", "params": params}


GREETING = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": {"type": "text", "text": "Hi"}}], "maxTokens": 50},
}


def ask_together(ctx, questions):
    """Every question in one round, and then the answers as text."""
    unanswered = {key: question for key, question in questions.items() if key not in ctx.answers}
    return InputRequired(unanswered) if unanswered else f"Answered: {ctx.answers}"


# Content.


@server.tool
async def test_simple_text():
    """One line of text."""
    return "Plain words."


@server.tool
async def test_image_content():
    """A picture."""
    return PICTURE


@server.tool
async def test_audio_content():
    """A sound."""
    return AudioContent(silence(), "audio/wav")


@server.tool
async def test_embedded_resource():
    """A resource inside the result."""
    return embedded("test://embedded-resource")


@server.tool
async def test_multiple_content_types():
    """Text, a picture and a resource."""
    return ["Three kinds:", PICTURE, embedded("test://mixed-content-resource")]


@server.tool
async def test_error_handling():
    """Always fails."""
    raise ToolError("This tool never succeeds.")


@server.tool
async def greet(name: str):
    """A greeting."""
    return f"Hello, {name}!"


@server.tool
async def locate(region: Annotated[str, Header("Region")]):
    """An argument that is repeated in a header."""
    return region


CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"address": {"$anchor": "addressDef", **form(street={"type": "string"})}},
    **form(
        address={"$ref": "#/$defs/address"},
        contactMethod={"enum": ["phone", "email"]},
        **{name: {"type": "string"} for name in ("name", "phone", "email")},
    ),
    "allOf": [{"anyOf": [{"required": [way]} for way in ("phone", "email")]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


@server.tool(input_schema=CONTACT)
async def json_schema_2020_12_tool(**contact):
    """A schema with references, composition and conditions."""
    return contact


# Streams.


@server.tool(name="test_logging_tool")
@server.tool
async def test_tool_with_logging(ctx: Context):
    """Logs three times."""
    for line in ("Tool execution started", "Tool processing data", "Tool execution completed"):
        await ctx.info(line)
        await anyio.sleep(0.05)
    return "Logged."


@server.tool
async def test_tool_with_progress(ctx: Context):
    """Reports progress three times."""
    for done in (0, 50, 100):
        await ctx.progress(done, total=100)
        await anyio.sleep(0.05)
    return "Finished."


@server.tool
async def test_reconnection(ctx: Context):
    """Drops its stream before the result."""
    await ctx.interrupt_stream(retry=0.1)
    await anyio.sleep(0.1)
    return "Resumed."


# Handlers are not replicated, so a trigger changes an entry that every replica has.
server.add_tool(test_simple_text, name="changing")


@server.tool
async def test_trigger_tool_change():
    """Changes the list of tools."""
    server.add_tool(test_simple_text, name="changing", description=f"Edition {next(serial)}")


@server.tool
async def test_trigger_prompt_change():
    """Changes the list of prompts."""
    server.add_prompt(test_simple_prompt, name="changing", description=f"Edition {next(serial)}")


# Questions.


@dataclasses.dataclass
class Account:
    username: str
    email: str


@dataclasses.dataclass
class Profile:
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


@dataclasses.dataclass
class Name:
    name: str


@server.tool
async def test_elicitation(message: str, ctx: Context):
    """Asks for an account."""
    return f"User response: {await ctx.elicit('account', message, Account)}"


@server.tool
async def test_elicitation_sep1034_defaults(ctx: Context):
    """Asks with a default for each type of field."""
    return f"Elicitation completed: {await ctx.elicit('profile', 'Is this right?', Profile)}"


@server.tool
async def test_elicitation_sep1330_enums(ctx: Context):
    """Asks with each kind of choice."""
    plain = {"type": "string", "enum": [f"option{n}" for n in "123"]}
    titled = [{"const": f"value{n}", "title": f"Choice {n}"} for n in "123"]
    choices = form(
        untitledSingle=plain,
        titledSingle={"type": "string", "oneOf": titled},
        legacyEnum={"type": "string", "enum": [f"opt{n}" for n in "123"], "enumNames": ["A", "B", "C"]},
        untitledMulti={"type": "array", "items": plain},
        titledMulti={"type": "array", "items": {"anyOf": titled}},
    )
    return f"Elicitation completed: {await ctx.elicit('choices', 'Choose.', choices)}"


@server.tool(name="test_missing_capability")
@server.tool(name="test_input_required_result_sampling")
@server.tool
async def test_sampling(ctx: Context, prompt: str = "Which city is the capital of France?"):
    """Asks the client's model."""
    return f"LLM response: {(await ctx.sample('capital_question', prompt, max_tokens=100)).text}"


@server.tool(name="test_streaming_elicitation")
@server.tool
async def test_input_required_result_elicitation(ctx: Context):
    """Asks for a name."""
    answer = await ctx.elicit("user_name", "What is your name?", Name)
    return f"Hello, {answer.content.name}!" if answer.action == "accept" else "Goodbye."


@server.tool
async def test_input_required_result_list_roots(ctx: Context):
    """Asks for the roots."""
    return ", ".join(root.uri for root in await ctx.roots("client_roots"))


@server.tool(name="test_input_required_result_tampered_state")
@server.tool
async def test_input_required_result_request_state(ctx: Context):
    """Carries state from one round to the next."""
    if "confirm" not in ctx.answers:
        params = {"message": "Go on?", "requestedSchema": form(ok={"type": "boolean"})}
        return InputRequired({"confirm": {"method": "elicitation/create", "params": params}}, state="kept")
    return "state-ok" if ctx.state == "kept" else "The state was lost."


@server.tool
async def test_input_required_result_multiple_inputs(ctx: Context):
    """Asks three things at once."""
    roots = {"method": "roots/list", "params": {}}
    return ask_together(ctx, {"user_name": asking_for("name"), "greeting": GREETING, "client_roots": roots})


@server.tool
async def test_input_required_result_multi_round(ctx: Context):
    """Asks twice in a row."""
    name = await ctx.elicit("step1", "Your name?", Name)
    colour = await ctx.elicit("step2", "Your colour?", form(color={"type": "string"}))
    return f"{name.content} likes {colour.content}"


@server.tool
async def test_input_required_result_capabilities(ctx: Context):
    """Asks only what the client can answer."""
    questions = {"elicitation.form": asking_for("name"), "sampling": GREETING}
    return ask_together(ctx, {need: question for need, question in questions.items() if ctx.supports(need)})


# Tasks.


@server.tool(task=True)
async def slow_compute(seconds: float = 1, label: str = "work"):
    """Takes its time."""
    await anyio.sleep(seconds)
    return f"Computed {label}."


@server.tool(task="required")
async def failing_job():
    """A task whose tool fails."""
    raise ToolError("The job failed.")


@server.tool(task=True)
async def protocol_error_job():
    """A task that ends in a protocol error."""
    raise ProtocolError(-32603, "The job broke down.")


@server.tool(task=True)
async def confirm_delete(ctx: Context, filename: str = "nothing"):
    """A task that asks."""
    answer = await ctx.elicit("confirm", f"Delete {filename}?", form(confirm={"type": "boolean"}))
    return f"{filename}: {answer}"


@server.tool(task=True)
async def multi_input(ctx: Context):
    """A task that asks two things at once."""
    return ask_together(ctx, {"first": asking_for("name"), "second": asking_for("name")})


@server.tool(task="required", ask_first=True)
async def test_tool_with_task(ctx: Context):
    """Asks, and then becomes a task."""
    answer = await ctx.elicit("user_name", "What is your name?", Name)
    await ctx.start_task()
    return f"Done for {answer.content.name}."


# Prompts and resources.


@server.prompt
async def test_simple_prompt():
    """A prompt with no arguments."""
    return "Say something."


@server.prompt(complete={"arg1": ["test", "testing", "paris"]})
async def test_prompt_with_arguments(arg1: str, arg2: str):
    """A prompt with two arguments."""
    return f"Compare {arg1} with {arg2}."


@server.prompt
async def test_prompt_with_embedded_resource(resourceUri: str):
    """A prompt that carries a resource."""
    return [embedded(resourceUri), "Summarise it."]


@server.prompt
async def test_prompt_with_image():
    """A prompt that carries a picture."""
    return [PICTURE, "Describe it."]


@server.prompt
async def test_input_required_result_prompt(ctx: Context):
    """A prompt that asks."""
    answer = await ctx.elicit("user_context", "What is it about?", form(context={"type": "string"}))
    return f"Write about {answer.content}."


@server.resource("test://watched-resource", name="watched")
@server.resource("test://static-text")
async def static_text():
    """Some text."""
    return "Words that stay the same."


@server.resource("test://static-binary", mime_type="image/png")
async def static_binary():
    """A picture."""
    return PICTURE.data


@server.resource("test://template/{id}/data")
async def record(id: str):
    """A record, by its id."""
    return {"id": id}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    server.run(http=parser.parse_args().port)
