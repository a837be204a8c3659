"""The agent that ADK serves, and the tools that all the agents share."""
