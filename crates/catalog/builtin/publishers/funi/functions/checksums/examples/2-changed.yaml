description: The file has changed since the list was made
params: {folder: examples/release, against: examples/old-sums.txt}
expected: {status: 1}
