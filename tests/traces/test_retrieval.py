"""Retrieval is a step of a transcript, which checks, metrics and the judge all read."""

import pytest

from agency_eval import ScriptedModel, check, run, statelog
from agency_eval.records.transcript import read_transcript
from tests.support.files import write
from tests.support.runs import suite
from tests.support.server import section

SUPPORTED = {"meets": "Every claim is supported by the retrieved documents"}
LANGCHAIN = """
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from openinference.instrumentation.langchain import LangChainInstrumentor

LangChainInstrumentor().instrument()

class Pages(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document("Returns take 30 days.", metadata={"source": "help/returns.md"})]

def main(task):
    return Pages().invoke(task)[0].page_content[:7]
"""


@pytest.fixture
def model():
    return ScriptedModel([{"explanation": "So.", "score": 100}])


def statuses(report):
    return [result.status for result in report.per_input[0].results]


def test_a_langchain_retriever_is_seen_by_checks_and_the_judge(model):
    write("agent.py", LANGCHAIN)
    names = ["returns.md", "turns.md", ["returns.md", "hours.md"]]
    checks = [SUPPORTED, *({"retrieved": name} for name in names)]
    run("agent.py", suite("How long?", checks=checks), run_id="r")
    report = check("runs/r", judge=model)
    assert statuses(report) == ["passed", "passed", "failed", "failed"]
    assert report.per_input[0].results[3].detail == "lacks hours.md; retrieved help/returns.md"
    shown = section(model.requests[0].user, "Response")
    assert 'Documents retrieved for "How long?"' in shown
    assert "Returns take 30 days." in shown


def test_documents_are_recorded_by_hand_in_any_shape():
    class Node:
        id_, text, score, embedding = "n1", "Third.", 0.5, (0.1, 0.2)

    with statelog.trace("a.statelog.jsonl"):
        statelog.retrieval("why", ["First.", {"id": 7, "text": "Second.", "page": 2}, Node()])
        statelog.eval_output("So.")
    (found,) = read_transcript("a.statelog.jsonl").retrievals
    assert [(d.id, d.content, d.score, d.metadata) for d in found.documents] == [
        (None, "First.", None, {}),
        ("7", "Second.", None, {"page": 2}),
        ("n1", "Third.", 0.5, {}),
    ]


def test_the_models_context_is_shown_only_when_asked_for(model):
    with statelog.trace("a.statelog.jsonl"):
        statelog.eval_value("How long?")
        messages = [{"role": "system", "content": "Use this: returns take 30 days."}]
        statelog.llm_call("m", [*messages, {"role": "user", "content": "How long?"}], "A month.")
        statelog.eval_output("A month.")
    checks = [SUPPORTED, {"retrieved": "returns.md"}]
    assert statuses(check("a.statelog.jsonl", checks, judge=model))[1] == "unknown"
    check("a.statelog.jsonl", checks, judge=model, show="context")
    usual, with_context = (section(request.user, "Response") for request in model.requests)
    assert "30 days" not in usual
    assert with_context.count("was given") == with_context.count("30 days") == 1


def test_run_and_check_print_metrics(cli):
    write(
        "agent.py",
        "def main(task): return task\ndef size(transcript): return len(transcript.response)",
    )
    metrics = [{"name": "size", "python": "agent.py:size"}]
    write("suite.json", {"metrics": metrics, "inputs": [{"task": "ab"}, {"task": "abcd"}]})
    write("checks.json", [{"contains": "a"}])
    ran = cli("run", "--agent", "agent.py", "--inputs", "suite.json", "--run-id", "r")
    checked = cli("check", "runs/r", "--checks", "checks.json")
    for printed in (ran, checked):
        assert ["size", "3", "2"] in map(str.split, printed.stdout.splitlines())
