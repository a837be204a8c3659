"""The local judge on pairs that only the tool calls tell apart. HALF=tuning runs the other half."""

import os
from pathlib import Path

from agency_eval import calibrate
from agency_eval.core.yaml_text import parse_yaml
from benchmarks.harness import Row
from tests.support.files import chat, write_lines

PAIRS = Path(__file__).parent / "data/action_pairs.yaml"


def rows(folder):
    half = os.environ.get("HALF", "reported")
    pairs = parse_yaml(PAIRS.read_text(encoding="utf-8"))[half != "tuning" :: 2]
    labels = [labelled(pair, number) for number, pair in enumerate(pairs)]
    path = write_lines(folder / "labels.jsonl", labels)
    found = calibrate(path, judge="local", confidence_threshold=0).judges[0]
    counted = calibrate(path, judge="local").judges[0]
    yield Row(
        f"The local judge picks the better side, on {len(pairs)} {half} pairs",
        f"{found.agreement:.0%}; {counted.agreement:.0%} with the default confidence threshold",
        "",
        "85%",
        found.agreement >= 0.85,
    )


def labelled(pair, number):
    better = chat(pair["task"], *pair["better"], pair["says"])
    worse = chat(pair["task"], *pair["worse"], pair.get("worseSays", pair["says"]))
    sides = {"a": better, "b": worse} if number % 2 else {"a": worse, "b": better}
    label = "A" if number % 2 else "B"
    return {"task": pair["task"], "goal": "Do what the user asks.", "label": label, **sides}
