import sys

from google import genai


def refund(order: int) -> str:
    """Refund an order."""
    return f"refunded {order}"


client = genai.Client()
config = {"tools": [refund]}
chunks = client.models.generate_content_stream(
    model="gemini-2.5-flash", contents=sys.argv[1], config=config
)
print("".join(part.text or "" for chunk in chunks for part in chunk.parts))
