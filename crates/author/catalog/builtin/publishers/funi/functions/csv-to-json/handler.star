load("encoding/csv.star", "csv")

def refuse(reason):
    return response(reason + "\n", status = 400)

def handle(request):
    if type(request.body) != "string":
        return refuse("the body is not UTF-8")
    text = request.body.removeprefix("\ufeff")
    rows = csv.read_all(text, comma = ctx.params["separator"], fields_per_record = -1)
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            return refuse("row %d has %d values, and the first has %d" % (number, len(row), len(rows[0])))
    if rows and len(set(rows[0])) < len(rows[0]):
        return refuse("two columns have one name")
    return [dict(zip(rows[0], row)) for row in rows[1:]]
