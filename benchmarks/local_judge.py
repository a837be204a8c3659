"""The local judge's accuracy on LLMBar, and its cost. About an hour on two cores.

Replies go to the usual cache, so an interrupted measurement goes on where it stopped.
"""

import asyncio
import json
import random
import resource
import subprocess
import sys
import time

from agency_eval import calibrate
from agency_eval.core.settings import Settings
from agency_eval.judges.judge import Judge
from agency_eval.judges.labels import load_labels
from agency_eval.judges.prompts import PairPrompt, Showing
from agency_eval.judges.samples import SIGN
from agency_eval.models.local.model import DEFAULT_LOCAL_MODEL
from benchmarks.harness import SHARED, Row

LABELS = SHARED / "data/labelled/llmbar_natural.jsonl"
TIMED_PAIRS = 4


def rows(folder):
    if not LABELS.exists():
        yield Row("Local judge", f"skipped: {LABELS} is absent")
        return
    yield from preference_rows()
    yield score_row()
    yield from cost_rows()


def preference_rows():
    result = calibrate(LABELS, judge="local", confidence_threshold=0).judges[0]
    rate, (low, high) = result.agreement_ties_half, result.interval
    measured = f"{rate:.1%}; exact agreement {result.agreement:.0%} ({low:.0%} to {high:.0%})"
    yield Row(f"Agreement on {result.pairs} pairs, a tie as half", measured, "", "80%", rate >= 0.8)
    bands = ", ".join(
        f"{b.confidence} {b.agreement or 0:.0%} of {b.pairs}" for b in result.by_confidence
    )
    yield Row("Agreement by confidence", bands)


def score_row():
    async def credit():
        judge, total = Judge("local", Settings(), explain=False), 0
        async with judge.session:
            for pair in random.Random(0).sample(load_labels(LABELS, "auto"), 50):
                a, b = [
                    (await judge.ask(judge.score(pair.assignment, side, None))).score
                    for side in (pair.a, pair.b)
                ]
                total += 0.5 if a == b else (a - b) * SIGN[pair.label] > 0
        return total / 50

    rate = asyncio.run(credit())
    return Row("The better response scores higher, 50 pairs", f"{rate:.0%}", "", "70%", rate >= 0.7)


def cost_rows():
    (ours, our_gb), (plain, plain_gb) = (
        json.loads(subprocess.check_output([sys.executable, "-m", __spec__.name, way]))
        for way in ("ours", "plain")
    )
    baseline = f"three float32 passes: {plain:.1f} s"
    yield Row(
        "A preference",
        f"{ours:.1f} s, {plain / ours:.2f} times as fast",
        baseline,
        "2 times",
        plain / ours >= 2,
    )
    yield Row("Peak memory", f"{our_gb:.1f} GB", f"float32: {plain_gb:.1f} GB", "8 GB", our_gb < 8)


def our_seconds(pairs):
    async def timed():
        judge, times = Judge("local", Settings(cache=False), explain=False), []
        async with judge.session:
            for pair in pairs:
                started = time.perf_counter()
                await judge.ask(judge.preference(pair.assignment, pair.a, pair.b, ["AB", "BA"]))
                times.append(time.perf_counter() - started)
        return times

    return asyncio.run(timed())


def plain_seconds(pairs):
    import torch
    import transformers

    from agency_eval.models.local.chat import ChatFormat

    chat = ChatFormat(transformers.AutoTokenizer.from_pretrained(DEFAULT_LOCAL_MODEL))
    model = transformers.AutoModelForCausalLM.from_pretrained(
        DEFAULT_LOCAL_MODEL, dtype=torch.float32
    )
    times = []
    for pair in pairs:
        started = time.perf_counter()
        a, b = Showing(pair.a.response), Showing(pair.b.response)
        for first, second in ((a, b), (b, a), (a, b)):
            with torch.inference_mode():
                model(
                    torch.tensor(
                        [chat.prompt(PairPrompt(None, pair.assignment, first, second).for_choice())]
                    )
                )
        times.append(time.perf_counter() - started)
    return times


if __name__ == "__main__":
    # The first pair loads the model, and is not counted on either side.
    sample = random.Random(0).sample(load_labels(LABELS, "auto"), TIMED_PAIRS + 1)
    _, *seconds = {"ours": our_seconds, "plain": plain_seconds}[sys.argv[1]](sample)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(json.dumps([sum(seconds) / TIMED_PAIRS, peak_gb]))
