#!/usr/bin/env bash
# usage: sbatch [options] gpu.sbatch script.py [args]
# One rank for each GPU. Submit it with Granum's environment active; options of sbatch override these.
#SBATCH --job-name=granum
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
set -euo pipefail
: "${1:?name the Python script after the batch script}"

# Every rank sees all GPUs of its node, which transfers between them need, and takes the one of its local rank.
export GRANUM_BACKEND=cuda OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
# srun starts MPI in the site's own way, unless SLURM_MPI_TYPE names another.
# The warning of the time limit is ignored, unless the program asks for it with granum.checkpoint.StopRequest.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=1 sh -c 'trap "" USR1; exec python "$@"' sh "$@"
