"""The tools of every server's agent."""


def lookup(order: int) -> str:
    """Look an order up."""
    return "done"


def refund(order: int) -> str:
    """Refund an order."""
    return "done"
