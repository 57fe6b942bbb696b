description: The file has changed since the list was made
params: {folder: /entry/examples/release, against: /entry/examples/old-sums.txt}
expected: {status: 1}
