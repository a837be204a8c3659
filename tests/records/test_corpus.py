"""Our records equal those that Agency wrote, but for the differences in docs/from-agency.md."""

import json
import re

import msgspec
import pytest

from agency_eval import InputError, extract


def goldens(shared):
    for golden in sorted((shared / "corpus").glob("*/*.eval.json")):
        name, limit = re.fullmatch(r"(.*?)(?:\.preview(\d+))?\.eval\.json", golden.name).groups()
        if (log := golden.with_name(f"{name}.statelog.jsonl")).exists():
            yield golden, log, int(limit or 200)


def without_failed_tools(record):
    """Agency leaves a failed tool out of its ends and counts, and calls it incomplete."""
    for end in [event for event in record["events"] if "error" in event]:
        record["events"].remove(end)
        start = next(e for e in record["events"] if e["spanId"] == end["spanId"] and "tool" in e)
        record["incomplete"].append(
            {"startedAtMs": start["tMs"], **{k: start[k] for k in ("tool", "spanId", "threadId")}}
        )
        record["metrics"]["toolEnds"] -= 1
        counts = record["metrics"]["toolCounts"]
        counts[end["tool"]] -= 1
        if not counts[end["tool"]]:
            del counts[end["tool"]]


OUR_INPUT = {"fallback-return": "Some earlier context."}
OUR_OUTPUT = {"fallback-no-output": "The capital of India is New Delhi."}


def test_every_golden_record(shared):
    cases = list(goldens(shared))
    assert len(cases) > 20
    for golden, log, limit in cases:
        name = log.name.split(".")[0]
        theirs = json.loads(golden.read_bytes())
        ours = msgspec.to_builtins(extract(log, preview_chars=limit))
        assert list(ours) == list(theirs)
        without_failed_tools(ours)
        if name in OUR_INPUT:
            theirs["evalValues"][0]["value"] = OUR_INPUT[name]
        if name in OUR_OUTPUT:
            assert [output["value"] for output in ours["evalOutputs"]] == [OUR_OUTPUT[name]]
            ours["evalOutputs"] = []
        for interrupt in ours["interrupts"]:
            assert interrupt["kind"]
            interrupt["kind"] = None
        for mine, other in zip(ours["events"], theirs["events"], strict=True):
            for key in {"argsPreview", "outputPreview"} & mine.keys():
                if re.search("[\U00010000-\U0010ffff\ud800-\udfff]", other[key]):
                    assert mine[key].startswith(other[key][:-2])
                    assert len(mine[key]) <= limit or not limit
                    mine[key] = other[key]
        for record in (ours, theirs):
            del record["source"], record["warnings"]
        assert ours == theirs, golden


def test_edited_logs(shared):
    edited = shared / "corpus/edited"
    assert "cut short" in extract(edited / "torn-last-line.statelog.jsonl").warnings[0]
    with pytest.raises(InputError, match="no events"):
        extract(edited / "empty.statelog.jsonl")
    with pytest.raises(InputError, match="multiple trace ids"):
        extract(edited / "two-traces.statelog.jsonl")
