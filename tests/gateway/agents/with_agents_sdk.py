from agents import Agent, RunConfig, Runner, function_tool


@function_tool
def refund(order: int) -> str:
    """Refund an order."""
    return f"refunded {order}"


async def main(task):
    agent = Agent(name="support", model="gpt-4o", tools=[refund])
    result = Runner.run_streamed(agent, task, run_config=RunConfig(tracing_disabled=True))
    async for _ in result.stream_events():
        pass
    return result.final_output
