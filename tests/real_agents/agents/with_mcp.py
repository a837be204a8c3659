import sys
from pathlib import Path

if sys.argv[1:] == []:
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("shop")

    @server.tool()
    def refund(order: int) -> str:
        """Refund an order."""
        return f"refunded {order}"

    server.run()
else:
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset

    agent = Agent("openai:gpt-4o", toolsets=[MCPToolset(Path(__file__))])
    print(agent.run_sync(sys.argv[1]).output)
