from typing import Any


def handle(event: Any, context: Any) -> dict[str, Any]:
    """`event` has method, path, query, headers and body. A body that is a generator is streamed."""
    name = event.query.get("name", "world")
    return {"statusCode": 200, "body": f"Hello, {name}!\n"}
