"""Claude on Amazon Bedrock and Google's Vertex AI, whose clients route and sign each request."""

import importlib.util
import os
from collections.abc import Mapping
from typing import Any, ClassVar

from agency_eval.core.errors import AgencyEvalError, InputError
from agency_eval.core.messages import one_line
from agency_eval.core.secrets import without_secrets
from agency_eval.models.hosted.anthropic_messages import Anthropic
from agency_eval.models.hosted.connection import Connection
from agency_eval.models.hosted.transport import SdkTransport
from agency_eval.models.protocol import Reply, Request, StopError
from agency_eval.models.sight import Limits

_REGIONAL_PREMIUM = 1.1  # The price list has Vertex's global prices only.


class _CloudClaude(Anthropic):
    signing_library: ClassVar[str]

    media_limits = Limits()  # The clouds take smaller requests than Anthropic does.

    def require_extra(self) -> None:
        package = self.signing_library.partition(".")[0]
        if not all(map(importlib.util.find_spec, (package, self.signing_library))):
            raise InputError(
                f"a {self.provider} judge needs an extra. "
                f"Run `pip install 'agency-eval[{self.provider}]'`."
            )

    def needs_key(self) -> bool:
        return False

    async def reply(self, request: Request) -> Reply:
        try:
            return await super().reply(request)
        except AgencyEvalError:
            raise
        except Exception as error:  # Each way of finding credentials has errors of its own.
            cause = one_line(without_secrets(str(error)), 300).rstrip(".")
            raise StopError(
                f"{self.name} could not sign in ({cause}). Check {self.credentials()}."
            ) from error


class Bedrock(_CloudClaude):
    provider = "bedrock"
    price_list = "aws"
    key_variables = ("AWS_BEARER_TOKEN_BEDROCK",)
    url_variable = "ANTHROPIC_BEDROCK_BASE_URL"
    signing_library = "boto3"

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        self.require_extra()
        self._region, self.default_url, self.authority_file = _aws_settings(model)
        super().__init__(model, options)

    def credentials(self) -> str:
        return "AWS_BEARER_TOKEN_BEDROCK or your AWS credentials, and their access to the model"

    def connect(self, connection: Connection, key: str) -> SdkTransport:
        import anthropic

        transport = SdkTransport(
            connection,
            anthropic,
            anthropic.AsyncAnthropicBedrock,
            own_headers={"Connection": "keep-alive"},  # Older SDKs can't sign without it.
            aws_region=self._region,
            base_url=self.url,
        )
        transport.client.api_key = key or None  # The SDK would take an empty variable for a key.
        return transport


class Vertex(_CloudClaude):
    provider = "vertex"
    price_list = "google"
    key_variables = ()
    url_variable = "ANTHROPIC_VERTEX_BASE_URL"
    signing_library = "google.auth"

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        self.require_extra()
        self._region = _variable("CLOUD_ML_REGION")
        self._project = _variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
        if not self._region:
            raise InputError(f"vertex:{model} needs a region, such as global. Set CLOUD_ML_REGION.")
        if not self._project:
            raise InputError(f"vertex:{model} needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID.")
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        host = hosts.get(self._region, f"{self._region}-aiplatform")
        self.default_url = f"https://{host}.googleapis.com/v1"
        super().__init__(model, options)

    def credentials(self) -> str:
        return "GOOGLE_APPLICATION_CREDENTIALS or `gcloud auth application-default login`"

    def connect(self, connection: Connection, key: str) -> SdkTransport:
        import anthropic

        return SdkTransport(
            connection,
            anthropic,
            anthropic.AsyncAnthropicVertex,
            own_headers={},
            region=self._region,
            project_id=self._project,
            base_url=self.url,
        )

    def list_price(
        self, model: str, tier: str | None, input_tokens: int, output_tokens: int, **cached: int
    ) -> float | None:
        price = super().list_price(model, tier, input_tokens, output_tokens, **cached)
        return price if price is None or self._region == "global" else price * _REGIONAL_PREMIUM


def _variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _aws_settings(model: str) -> tuple[str, str, str | None]:
    """Return the region, the endpoint and the file of certificates that AWS's own tools would use.

    Variables and the profile can each name a private endpoint, so botocore is asked for it.
    """
    import botocore.session
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError

    # Unsigned and with fixed defaults, making a client looks up no credentials and sends nothing.
    config = Config(signature_version=botocore.UNSIGNED, defaults_mode="standard")
    try:
        session = botocore.session.Session()
        region = _variable("AWS_REGION", "AWS_DEFAULT_REGION") or session.get_config_variable(
            "region"
        )
        if not region:
            raise InputError(f"bedrock:{model} needs a region. Set AWS_REGION.")
        client = session.create_client("bedrock-runtime", region, config=config)
        return region, client.meta.endpoint_url, session.get_config_variable("ca_bundle") or None
    except (BotoCoreError, ValueError) as error:
        cause = without_secrets(str(error)).rstrip(".")
        raise InputError(
            f"{cause}. Check AWS_PROFILE, AWS_REGION and AWS's endpoint URLs."
        ) from None
