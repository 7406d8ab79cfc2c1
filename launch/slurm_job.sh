#!/usr/bin/env bash
# What sbatch runs: slurm_job.sh MODULES COMMAND... Submit it through slurm.sh or sweep.sh.
set -o pipefail
STOPPED=143     # The status of a command that SIGTERM ended.
MOST_RESTARTS=100 # A job that never gets past its start must not loop for ever.

read -ra modules <<<"$1"
shift
if ((${#modules[@]})); then module load "${modules[@]}" || exit; fi

trap : TERM # If this shell ended now, Slurm would not wait for the checkpoint.
srun --kill-on-bad-exit --cpus-per-task="$SLURM_CPUS_PER_TASK" "$@"
status=$?

# Slurm itself requeues a job that it preempts, and a cancelled one must stay cancelled.
job="$SLURM_JOB_ID"
[[ -z "$SLURM_ARRAY_JOB_ID" ]] || job="${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
if ((status == STOPPED && ${SLURM_RESTART_COUNT:-0} < MOST_RESTARTS)) &&
  [[ "$(squeue --noheader --jobs="$job" --format=%T)" == RUNNING ]]; then
  scontrol requeue "$job"
fi
exit "$status"
