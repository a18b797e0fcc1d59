#!/bin/sh
# With exec, a signal to the job's script (scancel --batch, sbatch --signal=B:...) goes on to the command.
exec slurmburst step "$@" >"$SLURM_JOB_NAME.out"
