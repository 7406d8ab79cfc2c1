#!/usr/bin/env bash
# usage: launch/sweep.sh --config=NAME[:PRESET] ... [OPTIONS] [flags of tsr train]
#
# Trains every combination, each in a run folder of its own. The same command resumes the sweep.
#
#   --config=NAME, --data=NAME|PATH    may be repeated
#   --seeds=0,1,2
#   --vary="SETTING=VALUE VALUE ..."   such as "train.learning_rate=1e-3 3e-3"; may be repeated
#   --output=runs/sweep                the folder of the runs, here or on gs://
#   --slurm                            submits an array, and takes the options of slurm.sh
#   --at-once=N                        the most runs of the array at a time
#   --dry-run                          prints the commands, and does nothing
set -euo pipefail
# shellcheck source=launch/sbatch.sh
source "$(dirname "${BASH_SOURCE[0]}")/sbatch.sh"

configs=() sets=() varied=() shared=() own_arguments=()
seeds="" output=runs/sweep slurm="" at_once="" in_array="" slurm_option=""
for argument in "$@"; do
  case "$argument" in
    -h | --help) show_help ;;
    --dry-run) dry_run=yes; continue ;;
    --slurm) slurm=yes; continue ;;
    --at-once=*) at_once="${argument#*=}" slurm_option=--at-once; continue ;;
    --in-array) in_array=yes ;;
    --config=*) configs+=("${argument#*=}") ;;
    --data=*) sets+=("${argument#*=}") ;;
    --seeds=*) seeds="${argument#*=}" ;;
    --vary=?*=*[![:space:]]*) varied+=("${argument#*=}") ;;
    --vary*) fail 'write --vary="SETTING=VALUE VALUE ..."' ;;
    --output=?*) output="${argument#*=}" ;;
    --workdir*) fail "each run gets its own folder: give --output" ;;
    *)
      if take_slurm_option "$argument"; then slurm_option="${argument%%=*}"; continue; fi
      shared+=("$argument") ;;
  esac
  own_arguments+=("$argument")
done
((${#configs[@]})) || fail "give --config=NAME; --help lists the options"
[[ -n "$slurm" || -z "$slurm_option" ]] || fail "$slurm_option needs --slurm"
[[ -z "$seeds" ]] || varied+=("seed=${seeds//,/ }")

# Sets `flags` and `name` for the run with this number, and `count` to the number of runs.
choose() {
  local number="$1" value values each
  count=1 flags=() name=""
  pick() { value="${*:number / count % $# + 1:1}" count=$((count * $#)); }
  pick "${configs[@]}"
  flags+=("--config=$value") name="$(basename -- "$value")" name="${name/.py/}"
  if ((${#sets[@]})); then
    pick "${sets[@]}"
    flags+=("--data=$value") name+="-$(basename -- "$value")"
  fi
  for each in ${varied[@]+"${varied[@]}"}; do
    read -ra values <<<"${each#*=}"
    pick "${values[@]}"
    flags+=("--config.${each%%=*}=$value") name+="-${each%%=*}=$value"
  done
  name="${name//[^A-Za-z0-9_.=,+-]/-}"
  flags+=(${shared[@]+"${shared[@]}"} "--workdir=${output%/}/$name")
}

if [[ -n "$slurm" ]]; then set_up_slurm; else find_tsr ""; fi
if [[ -n "$in_array" ]]; then
  choose "$SLURM_ARRAY_TASK_ID"
  exec "${tsr[@]}" train "${flags[@]}"
fi

choose 0
taken="/"
for ((index = 0; index < count; index++)); do
  choose "$index"
  [[ "$taken" != */"$name"/* ]] || fail "two runs would share the folder $name"
  taken+="$name/"
done

failed=0
for ((index = 0; index < count; index++)); do
  choose "$index"
  if [[ -n "$slurm" ]]; then
    run_aside "${tsr[@]}" prepare "${flags[@]}"
  else
    run "${tsr[@]}" train "${flags[@]}" || {
      status=$?
      ((status != 130 && status != 143)) || exit "$status" # It was asked to stop.
      echo "$name failed" >&2
      failed=1
    }
  fi
done
if [[ -n "$slurm" ]]; then
  sbatch_options+=("--array=0-$((count - 1))${at_once:+%$at_once}")
  submit tsr-sweep %A_%a.log "$root/launch/sweep.sh" --in-array "${own_arguments[@]}" \
    ${distributed[@]+"${distributed[@]}"}
fi
exit "$failed"
