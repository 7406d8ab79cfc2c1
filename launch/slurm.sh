#!/usr/bin/env bash
# usage: launch/slurm.sh [OPTIONS] --config=NAME[:PRESET] [flags of tsr train]
#
# Prepares a run on this machine, submits it to Slurm and prints the job's number. When it is
# preempted or nears its time limit, the job saves, goes back into the queue and resumes.
#
#   --account=NAME, --partition=NAME   or TSR_ACCOUNT and TSR_PARTITION
#   --modules="NAME ..."               to load here and in the job; or TSR_MODULES
#   --nodes=1, --gpus=1, --memory=32G  the last two for each node; --gpus=0 runs on CPUs
#   --tasks=N                          processes on a node: one, or over several nodes one a GPU
#   --cpus=8                           for each process
#   --time=4:00:00, --notice=180       the limit, and how many seconds before it to stop
#   --logs=runs/slurm                  the folder for the job's output
#   --sbatch=OPTION                    any other option of sbatch; may be repeated
#   --dry-run                          prints the commands, and does nothing
set -euo pipefail
# shellcheck source=launch/sbatch.sh
source "$(dirname "${BASH_SOURCE[0]}")/sbatch.sh"

flags=() name=""
for argument in "$@"; do
  case "$argument" in
    -h | --help) show_help ;;
    --dry-run) dry_run=yes ;;
    --config=*) name="$(basename -- "${argument#*=}")" flags+=("$argument") ;;
    --init=*) name="${name:-tuned}" flags+=("$argument") ;;
    *) take_slurm_option "$argument" || flags+=("$argument") ;;
  esac
done
[[ -n "$name" ]] || fail "give --config=NAME; --help lists the options"

set_up_slurm
run_aside "${tsr[@]}" prepare "${flags[@]}"
submit "tsr-$name" %j.log "${tsr[@]}" train "${flags[@]}" ${distributed[@]+"${distributed[@]}"}
