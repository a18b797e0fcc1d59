#!/bin/sh
# Sums the squares from 1 to 1000 in three jobs, and keeps its files in the current folder.
# Each job asks for what it needs, and nodes are made for it.
set -eu
here=$(cd "$(dirname "$0")" && pwd)

# job SBATCH_OPTION... JOB_SCRIPT [--mpi] -- COMMAND...
job() {
  sbatch --quiet --wait --output=%x.log "$@"
}

# An ordinary step runs once, though its job has two tasks.
job --job-name=prepare --ntasks=2 "$here/job.sh" -- seq 1000
# An MPI-style step starts a rank for each task itself.
job --job-name=square --partition=wide --nodes=2 --ntasks=4 "$here/job.sh" --mpi -- srun "$here/rank.sh" prepare.out
# shellcheck disable=SC2016
job --job-name=total "$here/job.sh" -- awk '{ sum += $2 } END { print sum }' square.out

cat total.out
