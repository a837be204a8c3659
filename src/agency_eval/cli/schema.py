import click

from agency_eval.cli.output import say
from agency_eval.core import json_text
from agency_eval.suites.loading import suite_schema


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of a suite, with which an editor can complete and check one."""
    say(json_text.encode(suite_schema(), indent=2).decode())
