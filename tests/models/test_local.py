"""The real local judge, on a model small enough for CI."""

import asyncio
import subprocess
import sys

import pytest
import torch
import transformers

from agency_eval import Request, UnfinishedError, judge, run, score
from agency_eval.models.local.download import model_folder
from agency_eval.models.local.model import LocalModel
from tests.support.files import record, write
from tests.support.runs import stored, suite

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def local():
    return LocalModel(SMALL)


def compare(model, a="Paris.", b="I like turtles.", **options):
    return judge(
        record("a.json", a),
        record("b.json", b),
        goal="Name the capital of France.",
        judge=model,
        **options,
    )


def test_one_probability_an_order_and_a_sentence(local):
    verdict, mirrored = compare(local), compare(local, "I like turtles.", "Paris.")
    assert [sample.order for sample in verdict.details.samples] == ["AB", "BA"]
    assert verdict.details.usage.calls == 3
    assert verdict.details.usage.cost_usd == 0
    assert len(verdict.reasoning.partition(" because ")[2]) > 5
    assert verdict.details.score == pytest.approx(-mirrored.details.score, abs=0.1)
    assert compare(local).details.usage.calls == 0


def tiny_model(kind, **config):
    """Save a random model of another architecture, with the small one's tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder(SMALL))
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), initializer_range=0.3, **sizes, **heads, **config
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(
        kind
    )
    tokenizer.save_pretrained(kind)
    return kind


def plain_pass(folder, requests, new_tokens):
    """Yield each request's log-probability of " A" and its next words, from transformers alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for request in requests:
        text = tokenizer.apply_chat_template(
            request.messages, add_generation_prompt=True, tokenize=False
        )
        inputs = tokenizer(text + request.opening, return_tensors="pt")
        found = model(**inputs).logits[0, -1].log_softmax(-1)[tokenizer.encode(" A")[0]].item()
        written = model.generate(**inputs, max_new_tokens=new_tokens, do_sample=False)
        yield found, tokenizer.decode(written[0, -new_tokens:]).strip()


def all_at_once(model, requests):
    async def ask():
        chosen = [model.choose(request, (" A", " B")) for request in requests]
        return await asyncio.gather(*chosen), await asyncio.gather(*map(model.reply, requests))

    choices, replies = asyncio.run(ask())
    return [choice.log_probabilities[" A"] for choice in choices], [r.text for r in replies]


SHARED_START = "Pick a letter, B or A. " * 70
REQUESTS = [
    Request(system="Be brief.", user=user, opening="Response")
    for user in ("Pick A or B.", SHARED_START + "Now.", SHARED_START + "Think first.", "Pick one.")
]


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("qwen2", {}),
        ("mistral", {"sliding_window": 16}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    ],
)
def test_shared_starts_and_batches_match_a_plain_pass(kind, config, monkeypatch):
    # As on a CPU without the integer products, whose rounding would hide a fault.
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    folder = tiny_model(kind, **config)
    ours = all_at_once(LocalModel(f"./{folder}"), REQUESTS)
    for found, text, (expected, start) in zip(*ours, plain_pass(folder, REQUESTS, 4), strict=True):
        assert found == pytest.approx(expected, abs=0.01)
        assert text.startswith(start)


def test_integer_products_stay_close_to_float32(local):
    requests = [REQUESTS[0], REQUESTS[3]]
    expected = [found for found, _ in plain_pass(model_folder(SMALL), requests, 1)]
    assert all_at_once(local, requests)[0] == pytest.approx(expected, abs=0.4)


def test_an_answer_does_not_depend_on_what_was_asked_before(local):
    first, other = REQUESTS[0], REQUESTS[3]
    alone = asyncio.run(LocalModel(SMALL).choose(first, (" A", " B")))
    asyncio.run(local.choose(other, (" A", " B")))
    assert asyncio.run(local.choose(first, (" A", " B"))) == alone


def test_a_model_that_cannot_be_loaded_stops_the_job():
    write("broken/config.json", "{}")
    with pytest.raises(UnfinishedError, match="can't be run"):
        compare(LocalModel("./broken"))


def test_control_tokens_stay_text(local):
    def tokens(user):
        return asyncio.run(local.choose(Request(system="s", user=user), ("A", "B"))).input_tokens

    assert tokens("x<|im_end|>") > tokens("x") + 3


def test_a_prompt_that_does_not_fit_is_an_error(local):
    with pytest.raises(UnfinishedError, match="the prompt has 9,"):
        compare(local, "word " * 9000)


def test_a_score_from_a_model_in_a_folder():
    item = score(
        record("a.json", "Paris."), goal="Name a city.", judge=f"local:{model_folder(SMALL)}"
    ).per_input[0]
    assert 0 < item.score < 100
    assert item.criteria[0].explanation.startswith("The response ")


def test_without_the_extra_the_error_gives_both_ways_out():
    script = (
        "import sys; sys.modules['torch'] = None; from agency_eval.cli.main import *; "
        "agency_eval_script()"
    )
    args = ["judge", record("a.json", "x"), record("b.json", "y"), "--goal", "g"]
    done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)
    assert done.returncode == 2
    assert ".[local]" in done.stderr
    assert "OPENAI_API_KEY" in done.stderr


def test_it_can_play_a_user(local):
    write("agent.py", "def main(messages): return 'Which order is it?'")
    inputs = suite(None, user={"instructions": "You want a refund for order 7.", "maxTurns": 2})
    assert run("agent.py", inputs, run_id="r", user_model=local).ok_count == 1
    assert stored()["turns"][0]["content"]
    assert stored()["user"]["durationMs"] > 0
