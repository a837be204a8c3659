"""Using a gateway as a trial would, without a process."""

import contextlib
import functools
import os
import ssl

import httpx

from agency_eval.gateway.gateway import Gateway
from tests.support.provider import KEY

CHAT = "https://api.openai.com/v1/chat/completions"


def opened(**options):
    return contextlib.closing(Gateway(dict(os.environ), **options))


@functools.cache
def trusting(path):
    return ssl.create_default_context(cafile=path)


def client_of(passage, trusted=None, **options):
    variables = passage.ticket.variables
    return httpx.Client(
        proxy=variables["HTTPS_PROXY"],
        verify=trusting(trusted or variables["NODE_EXTRA_CA_CERTS"]),
        headers={"authorization": f"Bearer {KEY}"},
        trust_env=False,
        **{"timeout": 30} | options,
    )


def chat(text="hello", **fields):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": text}], **fields}


def said(reply):
    return reply.json()["choices"][0]["message"]["content"]


def of_type(report, kind):
    return [event for event in report.events if event["type"] == kind]
