"""The candidate, which looks things up. A real agent would call a model here."""

import re

from shop import find_order, search_policies


def main(question: str) -> str:
    if number := re.search(r"\d{4}", question):
        status = find_order(number[0])
        return f"Order {number[0]} {status}." if status else "I can't find that order."
    return search_policies(question) or "I don't know, so I'll ask a colleague to reply."
