#!/bin/sh
# Stands for an MPI program: prints its node, and the sum of the squares on its share of the lines of file $1.
awk -v rank="$SLURM_PROCID" -v ranks="$SLURM_NTASKS" -v node="$SLURMD_NODENAME" \
  'NR % ranks == rank { sum += $1 * $1 } END { print node, sum }' "$1"
