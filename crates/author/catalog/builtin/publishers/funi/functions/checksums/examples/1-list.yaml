description: A folder with one file
params: {folder: /entry/examples/release}
expected:
  output: 38732073f309589131fec63f417896537e63d27fc29fcf7c60d5f47379f0887a  ./notes.txt
