"""Images, documents and sound: the judge sees them, or gives no verdict."""

import base64
import io
import json
import random
import shutil

import pytest
from msgspec.structs import replace
from PIL import Image

from agency_eval import (
    ScriptedChoiceModel,
    ScriptedModel,
    UnfinishedError,
    check,
    estimate,
    import_run,
    judge,
    run,
    score,
)
from agency_eval.analysis.decision import analyse
from agency_eval.core.media import with_marks
from agency_eval.runs.reading import Run
from tests.models.services import use
from tests.support.files import make_run, record, write, write_lines
from tests.support.media import colour_of, data_url, encoded, pdf, picture
from tests.support.runs import suite
from tests.support.server import leans_to_good, section, vote

RED, BLUE = picture("red"), picture("blue")
WAV = b"RIFF\x24\x08\x00\x00WAVEfmt " + bytes(2000)
WRITER = """
import base64, pathlib
def main(task, name, data):
    pathlib.Path(name).write_bytes(base64.b64decode(data))
    return "See the file."
"""


def prefers_red(request):
    red = [e.mark for e in request.exhibits if colour_of(e.media.data)[0] > 200]
    a, b = (any(m in section(request.user, f"Response {x}") for m in red) for x in "AB")
    return vote("tie" if a == b else "A" if a else "B")


def wrote(name, first, second):
    write("agent.py", WRITER)
    suite("Draw.")
    for run_id, data in ("a", first), ("b", second):
        run("agent.py", "suite.json", run_id=run_id, params={"name": name, "data": encoded(data)})
    return "runs/a", "runs/b"


def imported(name, *messages, **fields):
    rows = [{"id": "q", "messages": list(messages), **fields}]
    import_run(write_lines(f"{name}.jsonl", rows), f"runs/{name}", goal="g")
    return f"runs/{name}"


def said(role, content):
    return {"role": role, "content": content}


def answers(first, second):
    return record("a.eval.json", first), record("b.eval.json", second)


@pytest.mark.parametrize(
    "form",
    [
        f"![chart]({data_url(RED)}) and more",
        json.dumps({"type": "image", "source": {"type": "base64", "data": encoded(RED)}}),
        json.dumps({"inlineData": {"data": base64.urlsafe_b64encode(RED).decode()}}),
        base64.encodebytes(RED).decode(),
        json.dumps({"stdout": "the file:\n" + base64.encodebytes(RED).decode()}),
        repr(base64.b64encode(RED)),
    ],
)
def test_a_file_is_found_in_any_form(form):
    found = {}
    text = with_marks(form, found)
    ((mark, media),) = found.items()
    assert (media.data, media.kind) == (RED, "image")
    assert mark in text
    assert encoded(RED)[20:40] not in text


def test_an_example_of_a_data_url_stays_text_and_an_archive_does_not():
    for example in ("data:image/png;base64,YOUR_DATA", f"{data_url(RED)[:90]}..."):
        assert with_marks(example, {}) == example
    assert with_marks(encoded(b"PK\x03\x04" + bytes(2000)), {}).startswith("[file ")


def test_hashes_and_tokens_stay_text():
    chance = random.Random(1)
    text = " ".join(
        write_as(chance.randbytes(chance.randrange(30, 300)))
        for write_as in (encoded, bytes.hex) * 1500
    )
    assert with_marks(text, {}) == text


def test_two_written_images_are_judged_by_what_they_show():
    runs = wrote("out.png", BLUE, RED)
    assert judge(*runs, judge=ScriptedModel(prefers_red)).winner == "B"

    blind = ScriptedChoiceModel(leans_to_good)
    verdict = judge(*runs, judge=blind, fail_if="worse")
    assert not blind.requests
    assert verdict.not_counted[0].reason == "not seen"
    assert "--judge openai" in verdict.decision.text
    assert not verdict.gate.passed

    shutil.rmtree("runs/a/inputs/q0/workdir")
    lost = judge(*runs, judge=ScriptedModel(prefers_red))
    assert "not in the run" in lost.not_counted[0].detail


def test_trials_tie_without_a_call_only_if_their_files_are_the_same():
    model = ScriptedModel([vote("tie")])
    runs = wrote("out.bin", b"\0one", b"\0two")
    assert "out.bin" in judge(*runs, judge=model).not_counted[0].detail
    assert not judge(runs[0], shutil.copytree(runs[0], "runs/c"), judge=model).not_counted
    assert not model.requests


def test_images_in_a_task_a_result_and_a_long_answer_are_sent_once_and_never_as_text():
    saved = io.BytesIO()
    Image.frombytes("RGB", (300, 300), random.Random(1).randbytes(270_000)).save(saved, "PNG")
    noise = saved.getvalue()
    task = said("user", [{"type": "image_url", "image_url": {"url": data_url(RED)}}])
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look"}}]}
    shot = [{"type": "text", "text": "x" * 900}, {"type": "image", "data": encoded(BLUE)}] * 2
    result = said("tool", [*shot, {"type": "text", "text": "y" * 900}]) | {"tool_call_id": "1"}
    a = imported("a", task, call, result, said("assistant", "None."))
    b = imported("b", task, said("assistant", f"![]({data_url(noise)}) The end."))
    model = ScriptedModel([vote("tie")])
    verdict = judge(a, b, judge=model, show_budget=1000)
    for request in model.requests:
        assert sorted(e.media.data for e in request.exhibits) == sorted([RED, BLUE, noise])
        assert len(request.user) < 2000
        assert "The end." in request.user
    assert len(model.requests) == 3
    assert len(verdict.rows()[0]["responseB"]) < 100


@pytest.mark.parametrize(
    ("part", "why"),
    [
        ({"type": "input_audio", "input_audio": {"data": encoded(WAV)}}, "shown audio"),
        ({"type": "video_url", "video_url": {"url": "https://example.com/a"}}, "shown video"),
        ({"type": "image_url", "image_url": {"url": "https://example.com/a"}}, "not in the run"),
        ({"type": "image", "data": encoded(RED[:60])}, "can't be opened"),
        ({"type": "file", "file": {"file_data": data_url(pdf(101), "application/pdf")}}, "pages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_no_judge_can_see_gives_no_verdict_score_or_pass(part, why):
    model = ScriptedModel([vote("B") | {"score": 100}])
    a, b = (imported(x, said("user", [part]), said("assistant", x)) for x in "ab")
    assert why in judge(a, b, judge=model).not_counted[0].detail
    assert why in score(a, judge=model).per_input[0].note
    task = [said("user", [part])]
    write("agent.py", "def main(messages): return 'Yes.'")
    run("agent.py", suite(task, checks=[{"meets": "It is right."}]), run_id="c")
    (result,) = check("runs/c", judge=model).per_input[0].results
    assert result.status == "unjudged"
    assert why in result.detail
    assert not model.requests


def test_a_record_that_holds_half_an_image_gives_no_verdict():
    cut = f"{data_url(RED)[:-40]}…[truncated 40 bytes]"
    with pytest.raises(UnfinishedError, match="not in the run"):
        judge(*answers(cut, "No."), goal="g", judge=ScriptedModel([vote("A")]))


def test_an_image_is_made_to_fit_and_an_svg_is_read_as_text():
    model = ScriptedModel([vote("tie")])
    wide, svg = (
        picture("red", (4000, 100), "TIFF", compression="tiff_lzw"),
        b"<svg>%s</svg>" % (b"<g/>" * 9),
    )
    pair = answers(data_url(wide, "image/tiff"), data_url(svg, "image/svg+xml"))
    judge(*pair, goal="g", judge=model)
    (sent,) = model.requests[0].exhibits
    image = Image.open(io.BytesIO(sent.media.data))
    assert (image.format, image.size, sent.media.media_type) == ("PNG", (2000, 50), "image/png")
    assert svg.decode() in model.requests[0].user


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "ollama"])
def test_each_provider_gets_its_own_parts(provider, server, monkeypatch):
    use(provider, server, monkeypatch)
    server.respond = lambda call: vote("tie")
    document = pdf()
    pair = answers(data_url(RED), data_url(document, "application/pdf"))
    if provider == "ollama":
        with pytest.raises(UnfinishedError, match="can't see PDFs"):
            judge(*pair, goal="g")
        judge(*answers(data_url(RED), "No."), goal="g", samples=1)
        assert server.calls[0].body["messages"][-1]["images"] == [encoded(RED)]
        return
    judge(*pair, goal="g", samples=1)
    body = server.calls[0].body
    parts = (
        body["contents"][-1]["parts"] if provider == "gemini" else body["messages"][-1]["content"]
    )
    png = {"type": "base64", "media_type": "image/png", "data": encoded(RED)}
    whole = {"type": "base64", "media_type": "application/pdf", "data": encoded(document)}
    file = {"filename": "document.pdf", "file_data": data_url(document, "application/pdf")}
    expected = {
        "openai": [
            {"type": "image_url", "image_url": {"url": data_url(RED)}},
            {"type": "file", "file": file},
        ],
        "anthropic": [{"type": "image", "source": png}, {"type": "document", "source": whole}],
        "gemini": [
            {"inlineData": {"mimeType": each["media_type"], "data": each["data"]}}
            for each in (png, whole)
        ],
    }
    assert parts[2::2] == expected[provider]


def test_files_count_in_an_estimate_and_against_the_budget(server, monkeypatch):
    use("anthropic", server, monkeypatch)
    plain = estimate(judge, *answers("Yes.", "No."), goal="g", samples=1)
    pair = answers(data_url(pdf(20), "application/pdf"), "No.")
    assert estimate(judge, *pair, goal="g", samples=1).input_tokens > plain.input_tokens + 60_000
    with pytest.raises(UnfinishedError, match="max-cost"):
        judge(*pair, goal="g", samples=1, max_cost=0.2)
    assert not server.calls


def test_two_images_that_are_only_named_do_not_tie():
    parts = (
        [{"type": "image_url", "image_url": {"url": f"https://example.com/{x}"}}] for x in "ab"
    )
    a, b = (
        imported(x, said("user", "Draw."), said("assistant", p))
        for x, p in zip("ab", parts, strict=True)
    )
    assert judge(a, b, judge=ScriptedModel([vote("tie")])).not_counted[0].reason == "not seen"


def test_the_first_line_says_when_the_local_judge_alone_decides_a_gate():
    a, b = (make_run(f"runs/{x}", {f"q{n}": x for n in range(12)}) for x in ("good", "bad"))

    def says_so(**options):
        verdict = judge(a, b, judge=ScriptedChoiceModel(leans_to_good), **options)
        assert "local judge" not in verdict.decision.text
        local = replace(verdict.experiment, has_local_judge=True)
        return (
            "only on the local" in analyse(verdict.measurements, verdict.rules, local).decision.text
        )

    assert says_so(fail_if="worse")
    assert not says_so()
    inputs = [
        {"id": key, "task": run.input.task, "goal": "g"} for key, run in Run(a).inputs.items()
    ]
    checked = write("suite.json", {"inputs": inputs, "checks": [{"contains": "good"}]})
    assert not says_so(fail_if="worse", inputs=checked)
