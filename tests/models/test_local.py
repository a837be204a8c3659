"""The real local judge, on a model small enough for CI."""

import asyncio
import subprocess
import sys

import pytest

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


def test_reusing_the_prefix_matches_a_plain_float32_pass(local):
    import torch
    import transformers

    folder = model_folder(SMALL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for user in ("Pick a letter, A or B.", "Pick a letter, B or A. " * 80, "Pick a letter."):
        request = Request(system="Be brief.", user=user, opening="Response")
        ours = asyncio.run(local.choose(request, (" A", " B"))).log_probabilities
        asyncio.run(local.reply(request))
        chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": user}]
        text = (
            tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
            + "Response"
        )
        theirs = plain(**tokenizer(text, return_tensors="pt")).logits[0, -1].log_softmax(-1)
        # The margin is for processors with bfloat16 arithmetic.
        assert ours[" A"] == pytest.approx(theirs[tokenizer.encode(" A")[0]].item(), abs=0.2)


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
