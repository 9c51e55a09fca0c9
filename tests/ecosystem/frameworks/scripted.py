"""Each framework's agent on its own scripted model, behind one face, so that one test serves all three.

A script's step is a tool's name, a name and arguments, a list of those to call at once, or an async function
that gives one of these while the model is thinking.
"""

import contextlib
import itertools
import json
import sys
from pathlib import Path

import agents
import attrs
import pydantic_ai
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic_ai import messages
from pydantic_ai.models.function import FunctionModel

from mcp_adapters.frameworks.langchain import McpMiddleware
from mcp_adapters.frameworks.openai_agents import McpServer
from mcp_adapters.frameworks.pydantic_ai import McpToolset

pydantic_ai.models.ALLOW_MODEL_REQUESTS = False
_ids = itertools.count()


@attrs.define
class Script:
    """What a model is to do, and what it saw."""

    steps: list
    tools: list = attrs.Factory(list)
    """For each step, the descriptions by name."""
    results: list = attrs.Factory(list)
    """What the model was given for each call, in its framework's form."""
    instructions: str = ""

    async def step(self, tools, results, instructions):
        """The id, name and arguments of each call to make next."""
        number = len(self.tools)
        self.tools.append(tools)
        self.results, self.instructions = results, instructions or ""
        step = self.steps[number] if number < len(self.steps) else []
        step = await step() if callable(step) else step
        calls = [
            (each, {}) if type(each) is str else each for each in (step if type(step) is list else [step])
        ]
        return [(f"call_{next(_ids)}", *call) for call in calls]

    @property
    def texts(self):
        return [_text(result) for result in self.results]


def _text(value):
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    if hasattr(value, "content"):
        return _text(value.content)
    return value["text"] if isinstance(value, dict) and "text" in value else str(value)


class PydanticAi:
    name, ours = "pydantic-ai", McpToolset

    def model(self, script):
        async def respond(history, info):
            results = [p for m in history for p in m.parts if isinstance(p, messages.ToolReturnPart)]
            tools = {tool.name: tool.description for tool in info.function_tools}
            calls = await script.step(tools, results, info.instructions)
            parts = [messages.ToolCallPart(name, arguments, id) for id, name, arguments in calls]
            return messages.ModelResponse(parts or [messages.TextPart("done")])

        return FunctionModel(respond)

    def sampling_model(self, text, seen):
        async def respond(history, info):
            seen.append(str(history))
            return messages.ModelResponse([messages.TextPart(text)])

        return FunctionModel(respond)

    async def run(self, adapter, *steps, **options):
        script = Script(steps)
        await pydantic_ai.Agent(self.model(script), toolsets=[adapter]).run("Go.", **options)
        return script

    @contextlib.asynccontextmanager
    async def stock(self, command):
        from fastmcp.client.transports import StdioTransport
        from pydantic_ai.mcp import MCPToolset

        async def on_elicit(message, response_type, params, context):
            return {"name": "Ada"}

        transport = StdioTransport(command[0], command[1:], keep_alive=False)
        model = self.sampling_model("Bolts hold.", [])
        options = {"elicitation_handler": on_elicit, "sampling_model": model, "init_timeout": 60}
        async with MCPToolset(transport, **options) as toolset:
            yield toolset


class OpenAiAgents:
    name, ours = "OpenAI Agents SDK", McpServer

    def model(self, script):
        async def respond(call):
            results = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
            tools = {tool.name: tool.description for tool in call.tools}
            calls = await script.step(tools, results, call.system_instructions)
            made = [function_call(name, json.dumps(arguments), call_id=id) for id, name, arguments in calls]
            return made or [assistant_message("done")]

        return ScriptedModel([ModelStep.respond(respond)] * (len(script.steps) + 1))

    def sampling_model(self, text, seen):
        def respond(call):
            seen.append(f"{call.system_instructions} {call.input}")
            return [assistant_message(text)]

        return ScriptedModel([ModelStep.respond(respond)] * 10)

    async def run(self, adapter, *steps, mcp_config=None, **options):
        script = Script(steps)
        agent = agents.Agent(
            "clerk", model=self.model(script), mcp_servers=[adapter], mcp_config=mcp_config or {}
        )
        await agents.Runner.run(agent, "Go.", max_turns=20, **options)
        return script

    def stock(self, command):
        return MCPServerStdio({"command": command[0], "args": command[1:]}, client_session_timeout_seconds=60)


class ChatModel(GenericFakeChatModel):
    """LangChain's fake model, which cannot bind tools by itself."""

    respond: object

    def bind_tools(self, tools, **options):
        return self.bind(tools=[convert_to_openai_tool(tool)["function"] for tool in tools])

    async def _agenerate(self, messages, stop=None, run_manager=None, tools=(), **options):
        return ChatResult(generations=[ChatGeneration(message=await self.respond(messages, tools))])


class LangChain:
    name, ours = "LangChain", McpMiddleware

    def model(self, script):
        async def respond(history, tools):
            results = [message for message in history if isinstance(message, ToolMessage)]
            instructions = history[0].text if history[0].type == "system" else None
            calls = await script.step({t["name"]: t.get("description") for t in tools}, results, instructions)
            made = [{"id": id, "name": name, "args": arguments} for id, name, arguments in calls]
            return AIMessage("" if made else "done", tool_calls=made)

        return ChatModel(messages=iter(()), respond=respond, disable_streaming=True)

    def sampling_model(self, text, seen):
        async def respond(history, tools):
            seen.append(str(history))
            return AIMessage(text)

        return ChatModel(messages=iter(()), respond=respond, disable_streaming=True)

    async def run(self, adapter, *steps, **options):
        """Any interrupt is answered with the name Ada."""
        script = Script(steps)
        tools, middleware = (adapter, []) if type(adapter) is list else ([], [adapter])
        agent = create_agent(self.model(script), tools, middleware=middleware, checkpointer=InMemorySaver())
        state = await agent.ainvoke(GO, THREAD, **options)
        while "__interrupt__" in state:
            state = await agent.ainvoke(answer(state, name="Ada"), THREAD, **options)
        return script

    @contextlib.asynccontextmanager
    async def stock(self, command):
        from fastmcp.client.transports import StdioTransport
        from langchain.mcp import MCPAdapter

        async with MCPAdapter(StdioTransport(command[0], command[1:], keep_alive=False)) as adapter:
            yield await adapter.list_tools()


def answer(state, **content):
    """The command that accepts every question of every interrupt."""
    accepted = {"action": "accept", "content": content}
    return Command(
        resume={
            each.id: {"responses": {request["key"]: accepted for request in each.value["requests"]}}
            for each in state["__interrupt__"]
        }
    )


def command(server, *arguments):
    return [sys.executable, str(Path(__file__).with_name(server)), *map(str, arguments)]


GO = {"messages": [{"role": "user", "content": "Go."}]}
THREAD = {"configurable": {"thread_id": "1"}}
FRAMEWORKS = [PydanticAi(), OpenAiAgents(), LangChain()]
REVISIONS = ["2026-07-28", "2025-11-25"]
