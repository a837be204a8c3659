"""Which hosts serve models, and so have their calls read."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

import msgspec

from agency_eval.core.errors import InputError
from agency_eval.core.messages import one_line

KNOWN_HOSTS = (
    "api.openai.com",
    "*.api.openai.com",
    "chatgpt.com",
    "*.openai.azure.com",
    "*.cognitiveservices.azure.com",
    "*.services.ai.azure.com",
    "*.models.ai.azure.com",
    "api.anthropic.com",
    "generativelanguage.googleapis.com",
    "aiplatform.googleapis.com",
    "*-aiplatform.googleapis.com",
    "aiplatform.*.rep.googleapis.com",
    "bedrock-runtime.*.amazonaws.com",
    "bedrock-runtime-fips.*.amazonaws.com",
    "bedrock-agent-runtime.*.amazonaws.com",
    "bedrock-mantle.*.api.aws",
    "ai-gateway.vercel.sh",
    "api.cerebras.ai",
    "api.cohere.ai",
    "api.cohere.com",
    "api.deepinfra.com",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.githubcopilot.com",
    "api.groq.com",
    "api.minimax.io",
    "api.mistral.ai",
    "api.moonshot.ai",
    "api.perplexity.ai",
    "api.portkey.ai",
    "api.sambanova.ai",
    "api.together.ai",
    "api.together.xyz",
    "api.x.ai",
    "api.z.ai",
    "dashscope*.aliyuncs.com",
    "gateway.ai.cloudflare.com",
    "integrate.api.nvidia.com",
    "models.github.ai",
    "oai.helicone.ai",
    "openrouter.ai",
    "router.huggingface.co",
)
_PROVIDERS_VARIABLE = re.compile(
    r"(\w+_)?(OPENAI|ANTHROPIC|GEMINI|VERTEX|OPENROUTER|OLLAMA|LITELLM|VLLM|GROQ|MISTRAL|DEEPSEEK"
    r"|XAI|TOGETHER|FIREWORKS|LLM)_(\w+_)?(BASE_URL|API_BASE|API_URL|ENDPOINT)"
    r"|AZURE_(AI_)?API_BASE|AWS_ENDPOINT_URL_BEDROCK_RUNTIME|OLLAMA_HOST"
)
_USUAL_PORTS = {"http": 80, "https": 443}
_OLLAMA_PORT = 11434


class Address(msgspec.Struct, frozen=True):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def name(self) -> str:
        """How a person would write it."""
        return self.host if self.port in _USUAL_PORTS.values() else str(self)


def address_of(url: str) -> Address:
    """Read the host and port of a URL, or of `host:port`. Raises ValueError."""
    parts = urlsplit(url if "://" in url else f"//{url}")
    port = parts.port or _USUAL_PORTS.get(parts.scheme)
    if not (parts.hostname and port):
        raise ValueError("it names no host and port")
    return Address(parts.hostname.rstrip("."), port)


class _Pattern(msgspec.Struct, frozen=True):
    host: str
    port: int | None = None
    may_be_plain: bool = False
    """Whether it may be reached without TLS."""


def _pattern(text: str, default_port: int | None = None) -> _Pattern:
    parts = urlsplit(text if "://" in text else f"//{text}")
    if not parts.hostname or not re.fullmatch(r"[\w.*:-]+", parts.hostname):
        raise ValueError("it names no host")
    port = parts.port or _USUAL_PORTS.get(parts.scheme, default_port)
    return _Pattern(parts.hostname.rstrip("."), port, parts.scheme != "https")


def check_model_host(text: str) -> None:
    """Raise InputError unless this can be the value of `--model-host`."""
    try:
        _pattern(text)
    except ValueError:
        raise InputError(
            f"--model-host {one_line(text, 60)}: that is no host. "
            "Give one such as llm.example.com or localhost:11434."
        ) from None


class ModelHosts:
    """The known providers, those in the providers' variables, and those that the user named."""

    def __init__(self, named: Iterable[str], variables: Mapping[str, str]) -> None:
        self._patterns = [*map(_Pattern, KNOWN_HOSTS), *map(_pattern, named)]
        for name, value in variables.items():
            if _PROVIDERS_VARIABLE.fullmatch(name):
                with contextlib.suppress(ValueError):
                    port = _OLLAMA_PORT if name == "OLLAMA_HOST" else None
                    self._patterns.append(_pattern(value.strip(), port))

    def __contains__(self, address: Address) -> bool:
        return any(
            pattern.port in (None, address.port) and fnmatchcase(address.host, pattern.host)
            for pattern in self._patterns
        )

    @property
    def has_plain_http(self) -> bool:
        return any(pattern.may_be_plain for pattern in self._patterns)

    def may_be_exempted_by(self, entry: str) -> bool:
        """Say whether this entry of NO_PROXY would keep some model's calls from a proxy."""
        host = re.sub(r":\d+$", "", entry.lstrip("*."))
        return any(
            is_exempt(Address(pattern.host, pattern.port or 443), entry)
            or (pattern.port is None and fnmatchcase(host, pattern.host))
            for pattern in self._patterns
        )


def is_exempt(address: Address, entry: str) -> bool:
    """Say whether an entry of NO_PROXY covers an address: a domain, a network, or `*`."""
    with contextlib.suppress(ValueError):
        network = ipaddress.ip_network(entry.strip("[]"), strict=False)
        return ipaddress.ip_address(address.host) in network
    domain = entry.lower().lstrip("*.")
    names = (address.host, str(address))
    return entry == "*" or any(name == domain or name.endswith(f".{domain}") for name in names)
