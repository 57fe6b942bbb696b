def handle(request):
    text = "%s, %s!\n" % (ctx.params["greeting"], request.query.get("name", "world"))
    return text.upper() if ctx.params["shout"] else text
