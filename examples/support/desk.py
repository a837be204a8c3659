"""The tools of a shop's support desk, which both versions of the agent use."""

import random

from agency_eval import statelog

DAYS_SINCE_DELIVERY = {"1042": 3, "2210": 12, "3175": 64}
PARCELS = {"4401": "Thursday", "4402": "Friday", "4403": "Monday", "4404": "Tuesday"}
POLICIES = {
    "return": "You can return any item within 30 days.",
    "open": "We are open from 9 am to 6 pm.",
    "canada": "We ship to Canada for $12.",
    "paypal": "We accept PayPal and all major cards.",
    "warranty": "Every blender has a two-year warranty.",
    "password": "Choose 'Forgot password' on the sign-in page.",
}


@statelog.tool
def search_policies(topic: str) -> str:
    return POLICIES[topic]


@statelog.tool
def find_order(order: str) -> dict:
    return {"days_since_delivery": DAYS_SINCE_DELIVERY[order]}


@statelog.tool
def refund(order: str) -> str:
    return "refunded"


@statelog.tool
def track_parcel(order: str) -> str:
    if random.random() < 0.15:  # The carrier's service is flaky, as real ones are.
        raise TimeoutError("the carrier did not answer")
    return PARCELS[order]
