"""An agent at a URL whose every reply a test chooses, with A and B told apart by `model`."""

from collections import Counter

from agency_eval import compare
from tests.support.files import write
from tests.support.server import Http, Server, Text

CRASH = Http(400, "it crashed")
OUTAGE = Http(503, "overloaded")


class ScriptedAgent(Server):
    """`reply(side, task, start)` gives a text or an Http. `start` counts from 1 for each pair."""

    def __init__(self, reply):
        super().__init__(self._respond)
        self.reply, self.starts = reply, Counter()

    def _respond(self, call):
        key = call.body["model"], call.user
        self.starts[key] += 1
        reply = self.reply(*key, self.starts[key])
        return Text(reply) if isinstance(reply, str) else reply

    def compare(self, suite, **options):
        options = {"run_id": "c", "parallel": 4, "fail_if": "worse"} | options
        sides = {"params": {"model": "b"}, "baseline_params": {"model": "a"}}
        return compare(agent_url=self.url, inputs=suite, **sides, **options)


def suite(size, **fields):
    """Write inputs whose tasks are their ids. A field may be a function of the input's number."""
    fields = {"checks": [{"contains": "right"}]} | fields
    inputs = [
        {"id": f"q{n}", "task": f"q{n}"}
        | {name: value(n) if callable(value) else value for name, value in fields.items()}
        for n in range(size)
    ]
    return write("suite.json", inputs)
