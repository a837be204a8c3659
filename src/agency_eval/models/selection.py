"""From `PROVIDER:MODEL`, or from whichever key is set, to a judge."""

from collections.abc import Mapping
from typing import Any

from agency_eval.core.errors import InputError
from agency_eval.core.messages import nearest_hint
from agency_eval.models.hosted.anthropic_messages import Anthropic
from agency_eval.models.hosted.base import HostedModel
from agency_eval.models.hosted.claude_clouds import Bedrock, Vertex
from agency_eval.models.hosted.gemini import Gemini
from agency_eval.models.hosted.ollama import Ollama
from agency_eval.models.hosted.openai_chat import Azure, OpenAI, OpenRouter
from agency_eval.models.local.model import DEFAULT_LOCAL_MODEL, LocalModel
from agency_eval.models.protocol import Model

_HOSTED: dict[str, type[HostedModel]] = {
    "openai": OpenAI,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "azure": Azure,
    "openrouter": OpenRouter,
    "ollama": Ollama,
    "bedrock": Bedrock,
    "vertex": Vertex,
}
# In the order in which their keys are looked for.
_DEFAULT_MODELS = {
    "openai": "gpt-6.1-terra",
    "anthropic": "claude-sonnet-5-6",
    "gemini": "gemini-4-hydrogen",
}


def select_model(name: str | None, options: Mapping[str, Any]) -> Model:
    """Make the model that `name` or the keys choose. It makes no call and imports no SDK."""
    if name is None:
        with_keys = (provider for provider in _DEFAULT_MODELS if _HOSTED[provider].key_variable())
        name = next(with_keys, "local")
    provider, _, model = name.partition(":")
    if provider == "local":
        if options:
            raise InputError("the local judge takes no --judge-option. Remove it.")
        return LocalModel(model or DEFAULT_LOCAL_MODEL)
    if provider not in _HOSTED:
        hint = nearest_hint(provider, [*_HOSTED, "local"])
        raise InputError(f"--judge {name}: expected PROVIDER:MODEL with a known provider. {hint}")
    model = model or _DEFAULT_MODELS.get(provider, "")
    if not model:
        raise InputError(f"--judge {name}: name a model, as in {provider}:MODEL.")
    return _HOSTED[provider](model, options)
