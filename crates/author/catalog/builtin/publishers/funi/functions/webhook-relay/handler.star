load("hash.star", "hash")

def handle(request):
    # Digests are compared, so that the time it takes tells nothing of the token.
    given = request.headers.get(ctx.params["header"].lower(), "").removeprefix("Bearer ")
    if not given or hash.sha256(given) != hash.sha256(ctx.secret(ctx.params["token"]).strip()):
        return response("the token is wrong\n", status = 401)
    if request.method != "POST":
        return response("a webhook is a POST\n", status = 405, headers = {"Allow": "POST"})
    content_type = request.headers.get("content-type", "application/octet-stream")
    answer = ctx.send("target", request.body, {"Content-Type": content_type})
    if answer.status // 100 != 2:
        return response("the target answers %d\n" % answer.status, status = 502)
    return None
