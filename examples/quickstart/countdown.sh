#!/bin/sh
for count in 3 2 1; do
  printf 'data: %s\n\n' "$count"
  sleep 0.3
done
printf 'data: liftoff\n\n'
