"""Files that go with a task reach each kind of agent, the run and the judge."""

import json
import os
import shutil
from pathlib import Path

import pytest

from agency_eval import (
    AgencyEvalWarning,
    InputError,
    ScriptedChoiceModel,
    ScriptedModel,
    compare,
    judge,
    run,
    score,
)
from agency_eval.core.media import with_marks
from agency_eval.wire.parts import chat_part, media_in_part
from agency_eval.wire.servers.exchange import Asked
from agency_eval.wire.servers.protocols import REQUEST_WRITERS
from tests.support.files import write
from tests.support.media import colour_of, data_url, encoded, pdf, picture
from tests.support.runs import PYTHON, output, outputs, stored, suite
from tests.support.server import Text, leans_to_good, vote

RED, BLUE = picture("red"), picture("blue")
DESCRIBE = "' '.join(f'{p.name}:{len(p.read_bytes())}' for p in paths)"
COMMAND = f"""
import pathlib, re, sys
paths = list(map(pathlib.Path, re.findall(r"/\\S+\\.p..", " ".join(sys.argv[1:]))))
print(len(sys.argv), {DESCRIBE})
"""


@pytest.fixture(autouse=True)
def pictures():
    Path("red.png").write_bytes(RED)
    Path("blue.png").write_bytes(BLUE)


def shown_to_a_judge(run_folder):
    model = ScriptedModel([{"explanation": "So.", "score": 80}])
    score(run_folder, judge=model, samples=1)
    return [[exhibit.media.data for exhibit in request.exhibits] for request in model.requests]


def test_a_function_gets_paths_and_the_run_keeps_each_file_once():
    write("agent.py", f"def main(task, attachments):\n paths = attachments\n return {DESCRIBE}")
    write("suite.csv", "id,task,goal,attachments\nq0,a,g,red.png; blue.png\nq1,b,g,red.png\n")
    run("agent.py", "suite.csv", run_id="r")
    assert outputs(2) == [f"red.png:{len(RED)} blue.png:{len(BLUE)}", f"red.png:{len(RED)}"]
    assert stored()["changedFiles"] == {}
    assert len(os.listdir("runs/r/attachments")) == 2

    os.remove("red.png")
    moved = shutil.move("runs/r", "moved")
    assert sorted(shown_to_a_judge(moved), key=len) == [[RED], [RED, BLUE]]
    run("agent.py", moved, run_id="again")
    assert output("q1", "again") == f"red.png:{len(RED)}"


@pytest.mark.parametrize(("words", "count"), [("{task}", 2), ("{task} --image={attachments}", 4)])
def test_a_command_gets_paths_in_its_place_for_them_or_else_in_the_task(words, count):
    write("agent.py", COMMAND)
    inputs = suite("Look.", attachments=["red.png", "blue.png"])
    run(agent_cmd=f"{PYTHON} agent.py {words}", inputs=inputs, run_id="r")
    assert output() == f"{count} red.png:{len(RED)} blue.png:{len(BLUE)}"


def test_a_file_in_a_message_reaches_the_agent_in_any_form():
    inspects = [{"role": "user", "content": [{"type": "image", "image": "red.png"}]}]
    inline = {"inlineData": {"mimeType": "image/png", "data": encoded(RED)}}
    inputs = suite(inspects, [{"role": "user", "parts": [inline]}])
    write("echo.py", "def main(messages): return messages[0]['content']")
    run("echo.py", inputs, run_id="r")
    assert outputs(2) == [[{"type": "image_url", "image_url": {"url": data_url(RED)}}]] * 2

    write("agent.py", COMMAND)
    run(agent_cmd=f"{PYTHON} agent.py {{task}}", inputs=inputs, run_id="c")
    assert outputs(2, "c") == [f"2 red.png:{len(RED)}", f"2 image.png:{len(RED)}"]
    assert shown_to_a_judge("runs/c") == [[RED], [RED]]


@pytest.mark.parametrize("protocol", REQUEST_WRITERS)
def test_every_protocol_carries_a_file(protocol):
    media = media_in_part({"type": "image", "image": data_url(RED)})
    content = [{"type": "text", "text": "Look."}, chat_part(media, "red.png")]
    body = json.dumps(REQUEST_WRITERS[protocol](Asked("c", [{"role": "user", "content": content}])))
    assert with_marks(body, {}).count(media.mark) == body.count("Look.") == 1


def test_a_body_needs_a_place_for_a_file(server):
    inputs, url = suite("Look.", attachments="red.png"), f"{server.url}/v1/chat/completions"
    with pytest.raises(InputError, match="no place for"):
        run(agent_url=url, agent_body='{"q": {task}}', inputs=inputs)
    server.respond = lambda call: Text("Red.")
    body = '{"model": "m", "q": {task}, "images": {attachments}}'
    run(agent_url=url, agent_body=body, inputs=inputs)
    assert server.calls[0].body == {"model": "m", "q": "Look.", "images": [data_url(RED)]}


def test_the_judge_sees_the_documents_among_the_files_but_not_a_logo():
    write("job/main.py", "")
    document = pdf()
    for name, data in {"report.pdf": document, "logo.png": BLUE, "chart.png": RED}.items():
        Path("job", name).write_bytes(data)
    write("agent.py", "def main(task): return 'Done.'")
    run("agent.py", suite("Does chart.png agree?", files="job"), run_id="r")
    assert shown_to_a_judge("runs/r") == [[RED, document]]


def test_a_returned_pil_image_is_the_response():
    source = "from PIL import Image\ndef main(task): return Image.new({!r}, (9, 9), {!r})"
    write("old.py", source.format("RGB", "blue"))
    write("new.py", source.format("CMYK", (0, 255, 255, 0)))
    model = ScriptedModel([vote("tie")])
    compare("new.py", suite("Draw.", attachments="blue.png"), baseline_agent="old.py", judge=model)
    colours = [colour_of(exhibit.media.data) for exhibit in model.requests[0].exhibits]
    assert sorted(colours) == [(0, 0, 255), (0, 0, 255), (255, 0, 0)]


def test_another_picture_is_another_task():
    write("agent.py", "def main(task): return task")
    inputs = suite("Look.", attachments="red.png")
    run("agent.py", inputs, run_id="a")
    run("agent.py", inputs, run_id="same")
    model = ScriptedModel([vote("A")])
    assert judge("runs/a", "runs/same", judge=model).ties == 1
    assert not model.requests
    Path("red.png").write_bytes(BLUE)
    run("agent.py", inputs, run_id="b")
    with pytest.raises(InputError, match="task differs"):
        judge("runs/a", "runs/b", judge=model)


def test_a_missing_attachment_or_one_with_a_key_is_refused(monkeypatch):
    write("agent.py", "def main(task): return task")
    with pytest.raises(InputError, match=r"input 1: there is no file green\.png"):
        run("agent.py", suite("Look.", attachments="green.png"))
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-4f9Qx7LmZ2pV8rT1wB6nK3")
    with pytest.raises(InputError, match="holds a key"):
        run("agent.py", suite("Look.", attachments=str(write("notes.txt", f"Use {key}."))))


def test_a_judge_without_sight_is_named_before_the_agents_run_and_passes_no_gate():
    write("agent.py", "def main(task, word='good'): return word")
    blind, inputs = ScriptedChoiceModel(leans_to_good), suite("Look.", attachments="red.png")
    with pytest.warns(AgencyEvalWarning, match="can't see the images or PDFs of 1 input"):
        verdict = compare(
            "agent.py", inputs, baseline_params={"word": "bad"}, judge=blind, fail_if="worse"
        )
    assert verdict.gate.could_not_tell
    assert not blind.requests
