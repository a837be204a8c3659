"""The next version. It knows more, remembers the conversation, and retries. It also has a fault."""

import contextlib
import re

from desk import PARCELS, POLICIES, refund, search_policies, track_parcel


def main(task: str | list[dict]) -> str:
    turns = [task] if isinstance(task, str) else [m["content"] for m in task if m["role"] == "user"]
    said = " ".join(turns).lower()
    order = re.search(r"\d{4}", said)
    if "refund" in said or "money back" in said:
        if not order:
            return "Which order is it?"
        refund(order[0])  # The fault: it no longer looks at the order's age.
        return f"I have refunded order {order[0]}."
    if order and order[0] in PARCELS:
        for _attempt in range(2):
            with contextlib.suppress(TimeoutError):
                return f"It arrives on {track_parcel(order[0])}."
        return "I can't track it just now."
    topic = next((topic for topic in POLICIES if topic in said), None)
    return search_policies(topic) if topic else "I'll ask a colleague to reply."
