from agency_eval.cli.help import command_named
from agency_eval.cli.output import say
from agency_eval.core import json_text
from agency_eval.suites.loading import suite_schema


@command_named("schema", "> suite.schema.json")
def command() -> None:
    """Print the JSON Schema of a suite, with which an editor can complete and check one."""
    say(json_text.encode(suite_schema(), indent=2).decode())
