load("hash.star", "hash")

def line(alert):
    labels, notes = alert.get("labels") or {}, alert.get("annotations") or {}
    summary = notes.get("summary") or notes.get("description")
    text = "[%s] %s" % (alert.get("status", "firing").upper(), labels.get("alertname", "An alert"))
    text += ": " + summary if summary else ""

    # Otherwise an alert's text could mention a whole channel.
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

def handle(request):
    # Digests are compared, so that the time it takes tells nothing of the token.
    given = request.headers.get("authorization", "").removeprefix("Bearer ")
    if not given or hash.sha256(given) != hash.sha256(ctx.secret(ctx.params["token"]).strip()):
        return response("the token is wrong\n", status = 401)
    body = request.json()
    if type(body) != "dict" or not body.get("alerts"):
        return response("expected Alertmanager's webhook, with `alerts`\n", status = 400)
    alerts, most = body["alerts"], ctx.params["most"]
    lines = [line(alert) for alert in alerts[:most]]
    if len(alerts) > most:
        lines.append("and %d more" % (len(alerts) - most))
    ctx.send("chat", {"text": "\n".join(lines)})
    return None
