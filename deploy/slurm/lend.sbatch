#!/bin/sh
# Lends a job's GPU to the pool until the job's time is nearly up:
#   sbatch --gpus=1 --time=8:00:00 lend.sbatch
# It uses the ticket that `ldgpu join` saved, or LDGPU_TICKET_FILE. Arguments go to `ldgpu provide`.
#
# Ten minutes before the end it stops taking sessions and lets the running ones finish.
# `scancel --batch --signal=TERM JOB` does the same at any time.
#SBATCH --job-name=ldgpu-provider
#SBATCH --signal=B:TERM@600
exec ldgpu provide --name "slurm-$SLURM_JOB_ID" "$@"
