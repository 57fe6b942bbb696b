#!/bin/sh
set -eu
folder=$1 against=$2
for path in "$folder" ${against:+"$against"}; do
  [ -e "$path" ] || { echo "there is no $path" >&2; exit 2; }
done

if command -v sha256sum >/dev/null; then set -- sha256sum; else set -- shasum -a 256; fi
# Apart from the sorting, so that a file that cannot be read fails the job.
sums=$(cd -- "$folder" && find . -type f -exec "$@" {} +)
list() { [ -z "$sums" ] || printf '%s\n' "$sums" | LC_ALL=C sort -k 2; }

if [ -z "$against" ]; then list; else list | diff -- "$against" -; fi
