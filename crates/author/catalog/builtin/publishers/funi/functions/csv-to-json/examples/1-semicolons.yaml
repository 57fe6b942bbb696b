description: With semicolons, as some spreadsheets write them
params: {separator: ;}
request:
  body: |
    item;price
    tea;3,50
expected:
  output: '[{"item":"tea","price":"3,50"}]'
