"""The tools of a small shop's support desk, shared by both example agents."""

from agency_eval import statelog

ORDERS = {
    "1042": "shipped on Monday and arrives on Thursday",
    "2210": "was delivered on Tuesday and left with your neighbour",
}
POLICIES = {
    "return": "You can return any item within 30 days for a full refund.",
    "open": "We are open from 9 am to 6 pm, Monday to Saturday.",
    "canada": "Yes, we ship to Canada for $12.",
    "paypal": "Yes, we accept PayPal as well as all major cards.",
    "password": "Choose 'Forgot password' on the sign-in page and we will email you a link.",
    "warranty": "Every blender has a two-year warranty.",
}


@statelog.tool
def find_order(number: str) -> str | None:
    return ORDERS.get(number)


@statelog.tool
def search_policies(question: str) -> str | None:
    return next((text for topic, text in POLICIES.items() if topic in question.lower()), None)
