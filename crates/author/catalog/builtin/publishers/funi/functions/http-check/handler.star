def handle(request):
    answer = ctx.send("site", None)
    if answer.status != ctx.params["status"]:
        fault = "the status is %d, not %d" % (answer.status, ctx.params["status"])
    elif ctx.params["contains"] not in str(answer.body):
        fault = "the body lacks %r" % ctx.params["contains"]
    else:
        return "up\n"
    print("down:", fault)
    return response("down: %s\n" % fault, status = 502)
