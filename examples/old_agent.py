"""The baseline, which knows the returns policy and little else. It needs no model or key."""

from shop import search_policies


def main(question: str) -> str:
    if "return" in question.lower() and (policy := search_policies(question)):
        return policy
    return "Thanks for your message! Please see our website for more information."
