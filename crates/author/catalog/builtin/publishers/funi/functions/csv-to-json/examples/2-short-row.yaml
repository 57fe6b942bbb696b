description: A row that is too short
request:
  body: |
    item,price
    tea
expected: {status: 400, output: "row 2 has 1 values, and the first has 2"}
