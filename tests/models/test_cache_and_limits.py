import os
import random
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from agency_eval import AgencyEvalWarning, InputError, UnfinishedError, estimate, judge
from tests.conftest import AGENCY_EVAL
from tests.models.services import estimate_pair
from tests.support.files import make_run, read, record, wait_until, write
from tests.support.server import DROP, HANG, Http, Text, prefers_good, vote


def compare(goal="g", **options):
    return judge(record("a.json", "bad"), record("b.json", "good"), goal=goal, **options)


def suite(size):
    return make_run("a", [f"bad {n}" for n in range(size)]), make_run(
        "b", ["good" if n % 3 else "meh" for n in range(size)]
    )


def cache_file():
    return Path(os.environ["AGENCY_EVAL_CACHE_DIR"], "replies.sqlite3")


def test_samples_in_one_order_are_cached_apart(server):
    server.respond = lambda call: vote("A", 50 + len(server.calls))
    first, second = compare(position_bias="none"), compare(position_bias="none")
    assert len(server.calls) == 3
    assert second.details.usage.cached_calls == 3
    assert second.details.usage.cost_usd == 0
    assert first.details.samples == second.details.samples
    assert len({sample.confidence for sample in second.details.samples}) == 3
    assert stat.S_IMODE(cache_file().stat().st_mode) == 0o600


def test_any_change_to_the_request_is_a_fresh_call(server, monkeypatch):
    changes = [
        {},
        {"goal": "h"},
        {"judge": "openai:other"},
        {"judge_options": {"seed": 1}},
        {"judge_instructions": write("rules.md", "Be strict.")},
        {"cache": False},
    ]
    for change in changes:
        assert compare(**change).details.usage.calls == 3
    assert "Be strict." in server.calls[12].user
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/other")
    assert compare().details.usage.calls == 3


def test_failures_are_never_cached(server):
    server.respond = lambda call: Text("{}")
    with pytest.raises(UnfinishedError):
        compare()
    server.respond = prefers_good
    assert compare().winner == "B"


def test_equal_requests_in_flight_are_paid_for_once(server):
    judge(make_run("a", ["x"] * 9, task="t"), make_run("b", ["y"] * 9, task="t"))
    assert len(server.calls) == 3


def test_a_cached_job_loads_no_sdk(server):
    compare()
    script = (
        "import sys, agency_eval; agency_eval.judge('a.json', 'b.json', goal='g'); "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"openai", "pydantic", "aiohttp", "genai_prices", "torch"} & set(loaded)
    assert len(server.calls) == 3


def test_a_damaged_or_unwritable_cache_costs_a_warning(server, cli, monkeypatch):
    write(cache_file(), "not a database" * 100)
    with pytest.warns(AgencyEvalWarning, match="cache"):
        assert compare().winner == "B"
    assert cli("cache", "clear").returncode == 0
    compare()
    assert "Replies: 3" in cli("cache", "info").stdout
    monkeypatch.setenv("AGENCY_EVAL_CACHE_DIR", "/dev/null/cache")
    with pytest.warns(AgencyEvalWarning, match="cache"):
        assert compare().winner == "B"


def test_jobs_share_a_cache_and_an_output_path(server):
    command = [*AGENCY_EVAL, "judge", *suite(60)]
    jobs = [
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        for _ in range(3)
    ]
    assert [("warning" in job.communicate()[1], job.returncode) for job in jobs] == [(False, 0)] * 3
    assert read("a.vs.b.verdict.json")["winsB"] == 40


def test_after_a_kill_only_the_calls_in_flight_are_repeated(server):
    server.respond = lambda call: prefers_good(call) if len(server.calls) <= 30 else HANG
    job = subprocess.Popen(
        [*AGENCY_EVAL, "judge", *suite(20), "--concurrency", "4"], stderr=subprocess.DEVNULL
    )
    wait_until(lambda: len(server.calls) == 34)
    job.kill()
    job.wait()
    server.respond = prefers_good
    assert judge("a", "b").usage.calls == 30


def test_faults_change_no_verdict(server, quick_retries):
    clean, chance = judge(*suite(60), cache=False), random.Random(0)
    faults = [Http(429), Http(500), DROP, Text("not JSON")]
    server.respond = lambda call: (
        chance.choice(faults) if chance.random() < 0.2 else prefers_good(call)
    )
    faulty = judge("a", "b")
    assert [item.samples for item in faulty.per_input] == [item.samples for item in clean.per_input]


def test_concurrency_is_kept_to_and_backs_off(server):
    server.latency = 0.02
    judge(*suite(60), concurrency=5, cache=False)
    assert server.peak == 5
    server.respond = lambda call: Http(429) if server.in_flight >= 4 else prefers_good(call)
    verdict = judge("a", "b", concurrency=32)
    assert verdict.complete is True
    assert verdict.usage.calls < 180 * 1.5


def test_a_deadline_ends_a_call_that_is_never_answered(server, quick_retries):
    server.respond = lambda call: HANG
    with pytest.raises(UnfinishedError, match="no answer within"):
        compare(call_timeout=0.05)


def test_max_calls_gives_a_partial_verdict_that_can_be_continued(server, cli):
    done = cli("judge", *suite(20), "--max-calls", "31")
    verdict = read("a.vs.b.verdict.json")
    assert done.returncode == 3
    assert len(server.calls) == 31
    assert len(verdict["perInput"]) == 10
    assert verdict["complete"] is False
    assert cli("judge", "a", "b", "--max-calls", "31").returncode == 0
    assert len(server.calls) == 60


def test_max_cost_counts_the_calls_in_flight(server):
    verdict = judge(*suite(100), max_cost=0.04)
    assert 0.015 < verdict.usage.cost_usd == pytest.approx(len(server.calls) * 0.0002)
    assert verdict.usage.cost_usd <= 0.04
    assert "--max-cost" in verdict.stopped


def test_a_dry_run_calls_and_writes_nothing(server, cli):
    done = cli("judge", *suite(10), "--dry-run")
    assert done.stdout.startswith("Dry run: up to 30 calls")
    assert estimate(judge, "a", "b", stop_early=True).calls == 20
    assert estimate_pair().cost_usd > 0
    assert server.calls == []
    assert list(Path().glob("*.verdict.json")) == []
    judge("a", "b", samples=2)
    usage = estimate(judge, "a", "b")
    assert usage.calls == 10
    assert usage.cached_calls == 20


def test_flags_beat_the_environment_which_beats_the_project(server, monkeypatch):
    write(
        "pyproject.toml", '[tool.agency-eval]\nsamples = 5\njudge = "openai:house"\ncache = false\n'
    )
    assert compare().details.judge == "openai:house"
    assert len(server.calls) == 5
    monkeypatch.setenv("AGENCY_EVAL_SAMPLES", "4")
    assert [compare(**flags).details.usage.calls for flags in ({}, {"samples": 2})] == [4, 2]
    write("pyproject.toml", '[tool.agency-eval]\nbase-url = "http://127.0.0.1:1"\n')
    with pytest.raises(InputError, match=r"pyproject.toml.*base-url: unknown setting"):
        compare()


def test_concurrency_climbs_back_once_the_service_recovers(server, quick_retries):
    def overloaded_at_first(call):
        if len(server.calls) == 60:
            server.peak = 0
        return Http(429) if len(server.calls) < 60 and server.in_flight else prefers_good(call)

    server.latency, server.respond = 0.02, overloaded_at_first
    judge(*suite(60), concurrency=6)
    assert server.peak == 6
