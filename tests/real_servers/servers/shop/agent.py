"""An ADK agent. Its model is Gemini's client, which GOOGLE_GEMINI_BASE_URL points at the script."""

from google.adk.agents import Agent

from shop.tools import lookup, refund

root_agent = Agent(name="shop", model="gemini-2.5-flash", tools=[lookup, refund])
