"""Whether sharing biases either side, on a real model that samples, under `llama-server`.

`make bench-sampling` installs the server. The agent asks for a word, which both sides ask in the
same way, and then asks about that word, which B does in other words for half of the inputs.
"""

import collections
import contextlib
import io
import json
import math
import os
import re
import socket
import subprocess
import urllib.request
from pathlib import Path

import gguf
from safetensors.torch import load_file

from agency_eval import compare
from agency_eval.models.local.download import model_folder
from agency_eval.runs.reading import Run
from benchmarks.harness import ROOT, Row
from tests.support.files import wait_until, write

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SERVER = Path(os.environ.get("AGENCY_EVAL_AGENTS", ROOT / ".agents"), "llama/bin/llama-server")
THINGS = ("animal", "color", "food", "city", "sport", "job", "plant", "tool")
TRIALS = 30
AGENT = """
import json, urllib.request

def ask(url, prompt):
    body = {"model": "small", "prompt": prompt, "max_tokens": 1, "temperature": 1}
    with urllib.request.urlopen(f"{url}/v1/completions", json.dumps(body).encode()) as reply:
        return json.load(reply)["choices"][0]["text"]

def main(task, url, side):
    word = ask(url, f"My favorite {task['thing']} is")
    question = "Is it good? Yes or no:" if side == "b" and task["changed"] else "I think it is"
    return f"{word}|{ask(url, f'{word}. {question}')}"
"""
# Many pass and many fail, so that a bias could show.
CHECK = {"matches": r"(?i)^ ?[a-r].*\||\| ?[a-e]"}


def convert(folder, target):
    """Write a Llama model's weights in the form that llama.cpp reads."""
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())["model"]
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        weights, kind = tensor.float().numpy(), None
        if count := heads.get(name.split(".")[-2]):  # Its rotary pairs are next to each other.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2)
            weights = weights.reshape(tensor.shape)
        if weights.ndim == 2:
            kind = gguf.GGMLQuantizationType.Q8_0
            weights = gguf.quantize(weights, kind)
        writer.add_tensor(names.get_name(name, [".weight"]), weights, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def serving(weights):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/health"):
            return True

    flags = ["-m", weights, "--port", str(port), "-c", "512", "-t", "1", "--offline"]
    with subprocess.Popen([SERVER, *flags], stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(is_ready)
            yield url
        finally:
            server.kill()


def sampled(url, share):
    """Return each side's passes and answers, by input, and the share of calls that were shared."""
    suite = [
        {"id": thing, "task": {"thing": thing, "changed": number % 2}, "checks": [CHECK]}
        for number, thing in enumerate(THINGS)
    ]
    verdict = compare(
        "agent.py",
        write("suite.json", suite),
        params={"url": url, "side": "b"},
        baseline_params={"side": "a"},
        model_hosts=[url],
        trials=TRIALS,
        share=share,
        run_id=f"share-{share}",
    )
    answers = collections.defaultdict(list)
    for side in "AB":
        run = Run(f"runs/share-{share}-{side.lower()}")
        for thing in THINGS:
            trials = (run.trial(thing, number) for number in range(1, TRIALS + 1))
            answers[side].append([trial.transcript.response for trial in trials])
    return answers, verdict.spend.shared_calls / max(1, verdict.spend.model_calls)


def pass_rate(answers):
    passes = [bool(re.search(CHECK["matches"], answer)) for each in answers for answer in each]
    return sum(passes) / len(passes)


def variety(answers):
    return sum(len(set(each)) for each in answers) / len(answers)


def rows(folder):
    convert(Path(model_folder(MODEL)), folder / "model.gguf")
    project = write(folder / "project/agent.py", AGENT).parent
    quiet = contextlib.redirect_stderr(io.StringIO())
    with serving(folder / "model.gguf") as url, contextlib.chdir(project), quiet:
        (shared, share), (apart, _) = sampled(url, True), sampled(url, False)
    count = len(THINGS) * TRIALS
    yield Row("Sampling: calls that were shared", f"{share:.0%}")
    for side in "AB":
        one, other = pass_rate(shared[side]), pass_rate(apart[side])
        margin = 1.96 * math.sqrt((one * (1 - one) + other * (1 - other)) / count)
        what = f"Sampling: {side}'s pass rate with sharing, {count} trials"
        target = f"within {100 * margin:.1f} points"
        yield Row(what, f"{one:.1%}", f"without: {other:.1%}", target, abs(one - other) <= margin)
        one, other = variety(shared[side]), variety(apart[side])
        what = f"Sampling: {side}'s distinct answers in an input's {TRIALS} trials"
        yield Row(what, f"{one:.1f}", f"without: {other:.1f}", "≥ 0.9 of that", one >= 0.9 * other)
