"""What a span's attributes mean, under OpenTelemetry's GenAI conventions and OpenInference's."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from agency_eval.core import json_text, prices
from agency_eval.core.json_text import structure_in

Kind = Literal["llm", "tool", "agent", "retrieval", "other"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "LLM"), "llm"),
    **dict.fromkeys(("execute_tool", "TOOL"), "tool"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "AGENT", "CHAIN"), "agent"),
    **dict.fromkeys(("retrieval", "RETRIEVER"), "retrieval"),
}
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_INPUT_TOKENS = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
)
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
)
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_TOTAL_TOKENS = ("gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens")
_PROVIDER = ("gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system")
_COST = ("llm.cost.total", "operation.cost", "gen_ai.usage.cost")
_TOOL_ARGS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "input.value",
)
_TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "output.value",
)


class Span(msgspec.Struct):
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Mapping[str, Any]
    error: str | None = None
    source: str = ""
    """The instrumentor that made it."""

    def first(self, *keys: str) -> Any:
        return next(
            (self.attributes[key] for key in keys if self.attributes.get(key) is not None), None
        )

    @property
    def kind(self) -> Kind:
        if declared := self.first("openinference.span.kind", "gen_ai.operation.name"):
            return _KINDS.get(str(declared), "other")
        is_embedding = self.first("llm.request.type") == "embedding"
        return "llm" if self.first(*_MODEL) and not is_embedding else "other"


def llm_fields(span: Span) -> dict[str, Any]:
    """Return the fields of a `promptCompletion` event, each empty if the span doesn't have it."""
    model = str(span.first(*_MODEL) or "")
    used_in, used_out = _tokens(span)
    cost = _number(span.first(*_COST))
    if cost is None and model and used_in is not None and used_out is not None:
        cost = _list_price(span, model, used_in, used_out)
    usage = {"inputTokens": used_in, "outputTokens": used_out}
    return {
        **_exchange(span),
        "model": model,
        "tools": [{"name": tool.get("name")} for tool in _offered_tools(span)],
        "usage": usage if used_in or used_out else None,
        "cost": None if cost is None else {"totalCost": cost},
    }


def _list_price(span: Span, model: str, used_in: float, used_out: float) -> float | None:
    provider = span.first(*_PROVIDER)
    host = span.first("server.address")
    cache_read, cache_write = _cached_tokens(span)
    return prices.cost_usd(
        model,
        prices.provider_of(model, provider and str(provider), host and str(host)),
        input_tokens=int(used_in),
        output_tokens=int(used_out),
        cache_read_tokens=int(cache_read),
        cache_write_tokens=int(cache_write),
    )


def agent_messages(span: Span) -> dict[str, Any] | None:
    """Return what an agent's span says that it was asked and answered, if it says."""
    has_own = span.first("gen_ai.input.messages", "gen_ai.output.messages") is not None
    return _exchange(span, has_all_turns=True) if span.kind == "agent" and has_own else None


def _exchange(span: Span, *, has_all_turns: bool = False) -> dict[str, Any]:
    asked = _messages(span, "gen_ai.input.messages", "llm.input_messages.", "gen_ai.prompt.")
    replies = _messages(
        span, "gen_ai.output.messages", "llm.output_messages.", "gen_ai.completion."
    )
    replies = replies[-1:] if has_all_turns else replies
    texts = [reply["content"] for reply in replies if reply["content"]]
    requests = [call for reply in replies for call in reply["toolCalls"]]
    completion = {"output": texts[-1] if texts else None, "toolCalls": requests}
    return {"messages": asked, "completion": completion if replies else None}


def _tokens(span: Span) -> tuple[float | None, float | None]:
    """Return the tokens in, with the cached ones, and the tokens out, with thinking."""
    used_in = _number(span.first(*_INPUT_TOKENS))
    used_out = _number(span.first(*_OUTPUT_TOKENS))
    total = _number(span.first(*_TOTAL_TOKENS)) or 0
    cached = sum(_cached_tokens(span))
    if cached and _leaves_out_cached(used_in or 0, used_out or 0, cached, total):
        used_in = (used_in or 0) + cached
    rest = total - (used_in or 0) - (used_out or 0)
    if rest <= 0:
        return used_in, used_out
    if used_in is None:
        return rest, used_out
    return used_in, (used_out or 0) + rest  # The rest is thinking, which is billed as output.


def _cached_tokens(span: Span) -> tuple[float, float]:
    """Return the tokens that were read from the cache, and those that were written to it."""
    return _number(span.first(*_CACHE_READ)) or 0, _number(span.first(*_CACHE_WRITE)) or 0


def _leaves_out_cached(used_in: float, used_out: float, cached: float, total: float) -> bool:
    """Say whether the input's count lacks the cached tokens, as some services' does."""
    return cached > used_in or total >= used_in + used_out + cached > 0


def retrieval_fields(span: Span) -> dict[str, Any]:
    """Return the query and the documents of a retriever's span."""
    flattened = [
        {key.removeprefix("document."): value for key, value in document.items()}
        for document in _indexed(span.attributes, "retrieval.documents.")
    ]
    return {
        "query": span.first("gen_ai.retrieval.query.text", "input.value"),
        "documents": flattened or _objects(span.first("gen_ai.retrieval.documents")),
    }


def tool_name(span: Span) -> str:
    return str(
        span.first("gen_ai.tool.name", "tool.name") or span.name.removeprefix("execute_tool ")
    )


def tool_args(span: Span) -> Any:
    return structure_in(span.first(*_TOOL_ARGS))


def tool_outcome(span: Span) -> tuple[Any, str | None]:
    """Return a tool's result and its error. LangChain wraps either in a message."""
    result = span.first(*_TOOL_RESULT)
    for message in _objects([result]):
        body = (_objects([message.get("data"), message.get("kwargs")]) or [message])[0]
        if body.get("type") == "tool" and "tool_call_id" in body:
            result = body.get("content")
            if body.get("status") == "error":
                return None, span.error or json_text.as_text(result)
    return result, span.error


def server_tool_spans(span: Span) -> list[Span]:
    """Make a span for each tool that the service ran within a model's call, such as a search."""
    replies = _objects(span.first("gen_ai.output.messages"))
    parts = [part for reply in replies for part in _parts(reply) if _is_on_the_server(part)]
    results = {str(p.get("id")): p for p in parts if str(p.get("type")).endswith("_response")}
    calls = [part for part in parts if str(part.get("type")).endswith("tool_call")]
    spans = []
    for number, call in enumerate(calls, 1):
        args = call.get("server_tool_call", call.get("arguments"))
        outcome = results.get(str(call.get("id")), {})
        attributes = {
            "gen_ai.tool.name": call.get("name"),
            "gen_ai.tool.call.arguments": _arguments_within(args),
            "gen_ai.tool.call.result": outcome.get(
                "server_tool_call_response", outcome.get("result")
            ),
        }
        span_id = f"{span.span_id}-{number}"
        spans.append(
            msgspec.structs.replace(
                span, span_id=span_id, parent_id=span.span_id, attributes=attributes
            )
        )
    return spans


def _is_on_the_server(part: Mapping[str, Any]) -> bool:
    """Say whether a part is a call that the service ran, or its result. pydantic-ai has a flag."""
    return str(part.get("type")).startswith("server_tool_call") or part.get("builtin") is True


def _arguments_within(call: Any) -> Any:
    """Unwrap a server's call, which some instrumentors write as a type and its arguments."""
    if isinstance(call, Mapping) and "type" in call:
        return call.get("arguments", call.get("input", call))
    return call


def only_parameters(span: Span) -> dict[str, str]:
    """Name the parameter of each tool that a model was offered, or asked for, with only one."""
    replies = _exchange(span)["completion"] or {"toolCalls": []}
    named = [(call["name"], call["arguments"]) for call in replies["toolCalls"]]
    for tool in _offered_tools(span):
        for schema in _objects([tool.get("parameters") or tool.get("input_schema")]):
            named.append((tool.get("name"), schema.get("properties")))
    return {
        str(name): next(iter(keys))
        for name, keys in named
        if isinstance(keys, dict) and len(keys) == 1
    }


def _number(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e15 else None


def _objects(value: Any) -> list[Mapping[str, Any]]:
    value = structure_in(value)
    items = map(structure_in, value) if isinstance(value, list | tuple) else ()
    return [item for item in items if isinstance(item, Mapping)]


def _indexed(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that was flattened into keys like `prefix0.role`."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and (
            found := re.match(r"([0-9]{1,9})\.(.+)", key[len(prefix) :])
        ):
            items.setdefault(int(found[1]), {})[found[2].removeprefix("message.")] = value
    return [items[index] for index in sorted(items)]


def _messages(span: Span, structured: str, *flat_prefixes: str) -> list[dict[str, Any]]:
    if messages := _objects(span.first(structured)):
        return [_from_parts(message.get("role"), _parts(message)) for message in messages]
    return [
        _from_flat(flat) for prefix in flat_prefixes for flat in _indexed(span.attributes, prefix)
    ]


def _parts(message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """List a message's parts, with a refusal that is kept beside them."""
    parts = _objects(message.get("parts"))
    if message.get("refusal") and not parts:
        return [{"type": "refusal", "content": message["refusal"]}]
    return parts


def _from_parts(role: Any, parts: list[Mapping[str, Any]]) -> dict[str, Any]:
    texts = [
        str(part.get("content") or part.get("refusal") or "")
        for part in parts
        if part.get("type") in ("text", "refusal")
    ]
    calls = [
        {"name": part.get("name"), "arguments": structure_in(part.get("arguments"))}
        for part in parts
        if part.get("type") == "tool_call" and not _is_on_the_server(part)
    ]
    return {"role": role, "content": "".join(texts) or None, "toolCalls": calls}


def _from_flat(flat: dict[str, Any]) -> dict[str, Any]:
    parts = (
        part.get("message_content.text") or ""
        for part in _indexed(flat, "contents.")
        if part.get("message_content.type") not in ("reasoning", "thinking")
    )
    calls = [
        {
            "name": call.get("tool_call.function.name") or call.get("name"),
            "arguments": structure_in(
                call.get("tool_call.function.arguments") or call.get("arguments")
            ),
        }
        for call in _indexed(flat, "tool_calls.")
    ]
    content = flat.get("content") or "".join(map(str, parts)) or flat.get("refusal") or None
    return {"role": flat.get("role"), "content": content, "toolCalls": calls}


def _offered_tools(span: Span) -> list[Mapping[str, Any]]:
    schemas = [tool.get("tool.json_schema") for tool in _indexed(span.attributes, "llm.tools.")]
    definitions = [
        *_objects(span.first("gen_ai.tool.definitions")),
        *_objects(schemas),
        *_indexed(span.attributes, "llm.request.functions."),
    ]
    return [(_objects([tool.get("function")]) or [tool])[0] for tool in definitions]
