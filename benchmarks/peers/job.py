"""One peer judges the pairs in pairs.json, a call for each, 16 at a time."""

import asyncio
import json
import os
import sys
from pathlib import Path

MODEL, CONCURRENCY = "gpt-4o-mini", 16


def with_autoevals(pairs):
    import openai
    from autoevals import Battle

    async def judge_all():
        battle, waiting = Battle(model=MODEL, client=openai.AsyncOpenAI()), iter(pairs)

        async def worker():
            for a, b in waiting:
                assert (
                    await battle.eval_async(instructions="be good", output=b, expected=a)
                ).score == 1

        await asyncio.gather(*(worker() for _ in range(CONCURRENCY)))

    asyncio.run(judge_all())


def with_pydantic_evals(pairs):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import LLMJudge

    async def answer(text):
        return text

    rubric = "The output is better than the expected output."
    judge = LLMJudge(rubric=rubric, model=OpenAIChatModel(MODEL), include_expected_output=True)
    dataset = Dataset(
        name="pairs",
        cases=[Case(inputs=b, expected_output=a) for a, b in pairs],
        evaluators=[judge],
    )
    report = dataset.evaluate_sync(answer, max_concurrency=CONCURRENCY, progress=False)
    assert report.averages().assertions == 1


def with_inspect(pairs):
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import model_graded_qa
    from inspect_ai.solver import solver

    @solver
    def recorded():
        async def solve(state, generate):
            state.output.completion = state.metadata["response"]
            return state

        return solve

    samples = [Sample(input="be good", target=a, metadata={"response": b}) for a, b in pairs]
    task = inspect_ai.Task(samples, solver=recorded(), scorer=model_graded_qa())
    options = {
        "max_connections": CONCURRENCY,
        "display": "none",
        "model_args": {"responses_api": False},
    }
    assert inspect_ai.eval(task, model=f"openai/{MODEL}", **options)[0].status == "success"


if __name__ == "__main__":
    assert os.environ["OPENAI_BASE_URL"].startswith("http://127.0.0.1:")
    peers = {
        "autoevals": with_autoevals,
        "pydantic-evals": with_pydantic_evals,
        "inspect-ai": with_inspect,
    }
    peers[sys.argv[1]](json.loads(Path("pairs.json").read_text()))
