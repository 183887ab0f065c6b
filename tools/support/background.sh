# shellcheck shell=bash
# One job at a time beside a script's own work. Its output is held back, so that the two do not mix.

background_log=$(mktemp)
background_job=''

end_background_job() {
  if [[ -n $background_job ]]; then
    kill -- "-$background_job" 2>/dev/null || true
    wait "$background_job" || true
  fi
  rm -f "$background_log"
}
trap end_background_job EXIT

start_in_background() {
  # Job control gives it a process group, by which all that it starts can be ended.
  set -m
  "$@" </dev/null &>"$background_log" &
  background_job=$!
  set +m
}

# Shows the job's output until it ends, and has its exit status.
finish_background_job() {
  local status=0
  tail --lines +1 --follow --sleep-interval 0.2 --pid "$background_job" "$background_log" >&2
  wait "$background_job" || status=$?
  background_job=''
  return "$status"
}
