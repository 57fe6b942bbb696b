def handle(request):
    """`request` has method, path, query, headers, body and json()."""
    name = request.query.get("name", "world")
    return "Hello, %s!\n" % name
