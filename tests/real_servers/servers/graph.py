"""The graph that LangGraph serves."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from shop.tools import lookup, refund

graph = create_agent(ChatOpenAI(model="gpt-4o", stream_usage=True), [lookup, refund])
