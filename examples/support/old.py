"""The agent in production. Rules stand in for its model, so that it needs no key."""

import re

from desk import find_order, refund, search_policies, track_parcel


def main(task: str | list[dict]) -> str:
    said = (task if isinstance(task, str) else task[-1]["content"]).lower()
    order = re.search(r"\d{4}", said)
    if "refund" in said and order:
        if find_order(order[0])["days_since_delivery"] > 30:
            return "Sorry, that order is past our limit of 30 days."
        refund(order[0])
        return f"I have refunded order {order[0]}."
    if "refund" in said:
        return "Which order is it?"
    if "where" in said and order:
        try:
            return f"It arrives on {track_parcel(order[0])}."
        except TimeoutError:
            return "I can't track it just now."
    if "return" in said:
        return search_policies("return")
    return "Thanks for your message! Please see our website."
