"""Pydantic AI's routes for AG-UI and the AI SDK's stream, and an agent on the A2A SDK."""

import collections
import functools

from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, Part
from pydantic_ai import Agent
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from shop.tools import lookup, refund
from starlette.applications import Starlette
from starlette.routing import Route

agent = Agent("openai-chat:gpt-4o", tools=[lookup, refund])
turns = collections.Counter()


class Executor(AgentExecutor):
    async def execute(self, context, queue):
        task = context.get_user_input()
        turns[context.context_id] += 1
        if task == "count":
            await queue.enqueue_event(new_text_message(f"Turn {turns[context.context_id]}"))
            return
        await queue.enqueue_event(new_task_from_user_message(context.message))
        updater = TaskUpdater(queue, context.task_id, context.context_id)
        await updater.start_work(updater.new_agent_message([Part(text="Let me look.")]))
        await updater.add_artifact([Part(text="Room ")], artifact_id="a")
        if task == "fail":
            await updater.failed()
            return
        await updater.add_artifact([Part(text="12.")], artifact_id="a", append=True)
        await updater.complete()

    async def cancel(self, context, queue):
        pass


def route(path, adapter):
    return Route(path, functools.partial(adapter.dispatch_request, agent=agent), methods=["POST"])


card = AgentCard(name="shop", capabilities=AgentCapabilities(streaming=True))
handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
a2a_routes = create_jsonrpc_routes(handler, "/a2a", enable_v0_3_compat=True)
app = Starlette(routes=[route("/ag-ui", AGUIAdapter), route("/ui", VercelAIAdapter), *a2a_routes])
