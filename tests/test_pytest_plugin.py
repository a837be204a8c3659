def test_the_fixture(pytester, server):
    pytester.makepyfile(
        test_agent="""
        import asyncio, os
        from agency_eval import statelog

        @statelog.tool
        def search(query): ...

        def agent(task):
            search(task)
            return os.environ.get("ANSWER", "good")

        def test_tool(agent_eval):
            agent_eval.run(agent, "q")
            agent_eval.check({"toolCalled": "search"}, {"contains": "good"})
            assert agent_eval.record.metrics["toolCounts"] == {"search": 1}

        def test_goal(agent_eval):
            asyncio.run(agent_eval.run(lambda task: asyncio.to_thread(agent, task), "q"))
            agent_eval.meets("be good")

        def test_baseline(agent_eval):
            agent_eval.run(agent, "q")
            agent_eval.no_worse_than("saved/q.eval.json", "be good")
        """
    )
    first = pytester.runpytest_subprocess()
    first.assert_outcomes(passed=2, failed=1)
    first.stdout.fnmatch_lines(["E *no such baseline*--save-baselines*"])
    pytester.runpytest_subprocess("--save-baselines").assert_outcomes(passed=3)
    pytester.makeconftest("import os; os.environ['ANSWER'] = 'poor'")
    worse = pytester.runpytest_subprocess()
    worse.assert_outcomes(failed=3)
    worse.stdout.fnmatch_lines(
        [
            "> *agent_eval.check(*",
            'E *AssertionError: contains "good": the output was "poor"',
            "E *AssertionError: scored 20 < 70 for 'be good'",
            "E *AssertionError: worse than saved/q.eval.json (high confidence)",
        ]
    )
    worse.stdout.no_fnmatch_line("*testing.py*")


def test_a_session_that_does_not_use_it_loads_nothing(pytester):
    pytester.makepyfile(
        "import sys\ndef test_light(): assert 'agency_eval.pytest_plugin' in sys.modules "
        "and 'msgspec' not in sys.modules"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
