"""The local judge's accuracy and cost, beside release 0.1's. It takes an hour or so on two cores.

Replies go to the usual cache, so an interrupted measurement of accuracy goes on where it stopped.
"""

import hashlib
import io
import json
import random
import subprocess
import tarfile

from agency_eval import import_run
from benchmarks.harness import AGENCY_EVAL, ROOT, SHARED, Row, measure
from tests.support.files import write_lines

LABELLED = SHARED / "data/labelled"
FIRST_RELEASE = "5e461f5"
TIMED_INPUTS = 16


def rows(folder):
    if not LABELLED.exists():
        yield Row("Local judge", f"skipped: {LABELLED} is absent")
        return
    first_release = unpack_first_release(folder)
    yield from accuracy_rows(folder, first_release)
    yield from cost_rows(folder, first_release)


def accuracy_rows(folder, first_release):
    natural = calibrated(folder, read("llmbar_natural"))
    rate = natural["agreementTiesHalf"]
    yield Row("LLMBar Natural, 100 pairs", f"{rate:.1%}", "0.1: 86%", "84%", rate >= 0.84)
    bands = (
        f"{band['confidence']} {band['agreement'] or 0:.0%} of {band['pairs']}"
        for band in natural["byConfidence"]
    )
    yield Row("Its exact agreement by confidence", ", ".join(bands))
    rate = calibrated(folder, held_out("llmbar_adversarial", 120))["agreementTiesHalf"]
    yield Row("LLMBar Adversarial, 120 pairs", f"{rate:.1%}", "", "50%", rate >= 0.5)
    now, then = (
        calibrated(folder, held_out("pandalm", 100), env)["agreementTiesHalf"]
        for env in (None, first_release)
    )
    is_held = now >= then - 0.02
    yield Row("PandaLM, 100 pairs", f"{now:.1%}", f"0.1: {then:.1%}", "Within 2 points", is_held)


def cost_rows(folder, first_release):
    """Time the command on one input and on several more, so that loading can be told apart."""
    pairs = held_out("pandalm", 1 + TIMED_INPUTS // 2)
    pairs += random.Random(0).sample(read("llmbar_natural"), TIMED_INPUTS // 2)
    # The short job runs twice, since a cold start there would make each further input look cheap.
    jobs = [(judge_command(folder, pairs[:1]), 2), (judge_command(folder, pairs), 1)]
    (one, many), (old_one, old_many) = (
        [measure(command, repeats=repeats, env=env, cwd=folder) for command, repeats in jobs]
        for env in (None, first_release)
    )
    now = (many.seconds - one.seconds) / TIMED_INPUTS
    then = (old_many.seconds - old_one.seconds) / TIMED_INPUTS
    measured = f"{now:.1f} s, {then / now:.1f} times as fast"
    yield Row("An input, with its reason", measured, f"0.1: {then:.1f} s", "3 ×", then >= 3 * now)
    yield Row("Loading, and one input", f"{one.seconds:.0f} s", f"0.1: {old_one.seconds:.0f} s")
    now, then = (cost.peak_mb * 2**20 / 1e9 for cost in (many, old_many))
    yield Row("Peak memory", f"{now:.1f} GB", f"0.1: {then:.1f} GB", "5 GB", now <= 5)


def read(name):
    return list(map(json.loads, (LABELLED / f"{name}.jsonl").read_text("utf-8").splitlines()))


def held_out(name, count):
    """Draw pairs that have a better side. A third of the goals are kept for choosing prompts."""
    pairs = [
        pair
        for pair in read(name)
        if hashlib.sha256(pair["goal"].encode()).digest()[0] % 3 and pair["label"] != "tie"
    ]
    return random.Random(0).sample(pairs, count)


def calibrated(folder, pairs, env=None):
    labels, out = write_lines(folder / "labels.jsonl", pairs), folder / "calibration.json"
    env = {"AGENCY_EVAL_CONFIDENCE_THRESHOLD": "0", **(env or {})}
    measure([*AGENCY_EVAL, "calibrate", labels, "--judge", "local", "--out", out], env=env)
    return json.loads(out.read_text("utf-8"))["judges"][0]


def judge_command(folder, pairs):
    runs = [folder / f"{side}{len(pairs)}" for side in "ab"]
    for side, run in zip("ab", runs, strict=True):
        table = [
            {"id": p["id"], "task": p["goal"], "goal": p["goal"], "output": p[side]} for p in pairs
        ]
        import_run(write_lines(folder / "table.jsonl", table), out=run)
    return [*AGENCY_EVAL, "judge", *runs, "--judge", "local", "--no-cache"]


def unpack_first_release(folder):
    """Return the environment in which the command runs release 0.1's code."""
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "0.1", filter="data")
    return {"PYTHONPATH": str(folder / "0.1/src")}
