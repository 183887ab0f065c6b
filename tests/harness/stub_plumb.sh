#!/bin/sh
# Stands in for `plumb` under check-gpu. It runs the script named after the command, if a test has left one.
echo "$*" >>calls
for argument; do
  [ "${previous-}" = --out ] && out=$argument && mkdir -p "$out"
  previous=$argument
done
# shellcheck disable=SC1090
[ -f "$1.sh" ] && . "./$1.sh"
case $1 in
  runner) echo '{"device_description": "a stub"}' ;;
  describe) echo '{"input": [3, 32, 32], "loss": "cross_entropy"}' ;;
  train) echo "{\"test_accuracy\": ${accuracy:-0.8}}" >"$out/result.json" ;;
  compare) cp results.json "$out" ;;
  sweep) cp sweep.json "$out" ;;
  *) echo "$1 went well" ;;
esac
exit "${status:-0}"
