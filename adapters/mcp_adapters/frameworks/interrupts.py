"""A tool call whose elicitations are LangGraph interrupts, in the form of LangChain's own `MCPAdapter`.

LangGraph resumes a node by running it again from the top, which would call the tool a second time. So the
call is a small graph of its own. The checkpointer keeps the paused call, and only the node that asks reruns.
"""

import asyncio
import contextvars
import dataclasses
from collections.abc import Coroutine
from typing import Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import interrupt

from mcp_core import CallPaused, ConnectionLost, Misuse, PausedCall, Unsupported
from mcp_core.client.pauses import NotHeld
from mcp_core.models import CallToolResult
from mcp_core.wire.codec import Object, member

from .connection import Connection


class _Call(TypedDict, total=False):
    """What the checkpointer keeps of a call. It has either paused, or ended with a result."""

    tool: str
    arguments: Object
    paused: str | None
    result: Object


@dataclasses.dataclass
class _Caller:
    """The context variables that a call runs in, so that callbacks see the agent's graph and not this one."""

    context: contextvars.Context = dataclasses.field(default_factory=contextvars.copy_context)


class Interrupts:
    """Makes calls that stop at each round of questions, until the graph is resumed with their answers."""

    def __init__(self, connection: Connection, on_sample: Any) -> None:
        self._connection = connection
        self._options: dict[str, Any] = {"on_elicit": "pause", "on_sample": on_sample}
        graph = StateGraph(_Call, _Caller)
        graph.add_node("mcp_call", self._start)
        graph.add_node("mcp_ask", self._ask)
        graph.add_edge(START, "mcp_call")
        for node in ("mcp_call", "mcp_ask"):
            graph.add_conditional_edges(node, _next_node, ["mcp_ask", END])
        self._graph = graph.compile(name="mcp")

    async def call(self, name: str, arguments: Object) -> CallToolResult:
        state = await self._graph.ainvoke(_Call(tool=name, arguments=arguments), context=_Caller())
        if "result" not in state:
            raise Unsupported("the tool asked a question, and there is no graph around it to interrupt")
        if (state["tool"], state["arguments"]) != (name, arguments):
            raise Misuse("the node was resumed with other tool calls than it was interrupted with")
        return CallToolResult.from_wire(state["result"])

    async def _start(self, state: _Call, runtime: Runtime[_Caller]) -> _Call:
        call = self._connection.call(state["tool"], state["arguments"], **self._options)
        return await _outcome(call, runtime.context)

    async def _ask(self, state: _Call, runtime: Runtime[_Caller]) -> _Call:
        paused = PausedCall.from_json(state["paused"] or "")
        requests = [_request(key, question["params"]) for key, question in paused.questions.items()]
        asked = {"type": "mcp_elicitation", "tool_name": state["tool"], "requests": requests}
        while True:
            answers = member(interrupt(asked), "responses")
            call = self._connection.resume(paused, answers or {}, **self._options)
            try:
                return await _outcome(call, runtime.context)
            except NotHeld as error:
                raise ConnectionLost(str(error)) from None
            except Misuse as error:  # An exception would leave the thread stuck on these answers.
                asked = {**asked, "error": str(error)}


async def _outcome(call: Coroutine[Any, Any, CallToolResult], caller: _Caller) -> _Call:
    try:
        result = await asyncio.create_task(call, context=caller.context)
        return _Call(paused=None, result=result.to_wire())
    except CallPaused as stop:
        return _Call(paused=stop.paused.to_json())


async def _next_node(state: _Call) -> str:
    return "mcp_ask" if state["paused"] else END


def _request(key: str, params: Object) -> Object:
    request = {"key": key, "message": params.get("message")}
    if params.get("mode") == "url":
        return {**request, "mode": "url", "url": params.get("url")}
    return {**request, "mode": "form", "requested_schema": params.get("requestedSchema")}
