"""A prompt is part of a cached reply's key, so a change to one makes users pay again."""

import hashlib
import random

from agency_eval import ScriptedModel, calibrate
from tests.support.files import chat, write_lines
from tests.support.server import prefers_good

# From release 0.2. Change it only with the prompts, and say so in the changelog.
DIGEST = "181665f1cc0cd57f634417f12194d6603cadd34d2afb90e3b5d910060e5555f3"
TEXTS = ["ok", 'a "quote"\nand a line', "é 日本", "x -> y", "sk-proj-" + "a1" * 20, "long " * 400]


def random_chat(chance, answer):
    steps = []
    for _ in range(chance.choice([0, 1, 4, 60])):
        if chance.random() < 0.3:
            steps += [chance.choice(TEXTS), chance.choice(TEXTS)]
        else:
            name = chance.choice(["search", "odd name"])
            call = name, {"q": chance.choice(TEXTS)}, chance.choice(TEXTS)
            steps += [call] * chance.choice([1, 1, 9])
    return chat("Go.", *steps, answer)


def test_the_judge_gets_the_prompts_that_the_last_release_sent(monkeypatch):
    # That release gave every key the same mark.
    monkeypatch.setattr("agency_eval.core.secrets.mark_of", lambda _: "[key removed]")
    chance, prompts = random.Random(0), set()
    rows = [
        {
            "goal": "g",
            "a": random_chat(chance, "bad"),
            "b": random_chat(chance, "good"),
            "label": "B",
        }
        for _ in range(12)
    ]

    def respond(request):
        prompts.add(request.system + request.user)
        return prefers_good(request)

    for budget in (1000, 8000, 60_000):
        calibrate(
            write_lines("labels.jsonl", rows), judge=ScriptedModel(respond), show_budget=budget
        )
    text = "".join(sorted(prompts))
    assert all(mark in text for mark in ("characters cut]", "lines cut]", "times in a row"))
    assert hashlib.sha256(text.encode()).hexdigest() == DIGEST
