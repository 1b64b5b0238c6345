#!/usr/bin/env bash
# One GPU a task, each with its own vLLM and its own share of the problems:
#   sbatch deploy/round.sbatch JOB WORKSPACE MODEL
# Submit it again after preemptions; only what is missing is done.
#SBATCH --array=0-7
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=48G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail

job=$1 workspace=$2 model=$3
port=$((20000 + SLURM_JOB_ID % 20000))

vllm serve "$model" --host 127.0.0.1 --port "$port" --enable-prompt-tokens-details &
server=$!
until curl --silent --fail "http://127.0.0.1:$port/health"; do
    kill -0 "$server" # Give up if it has died.
    sleep 5
done

# By exec, so that Slurm's warning reaches stepmine, which commits its finished trees.
# Slurm ends the server with the task.
exec stepmine generate "$job" --workspace "$workspace" \
    --set policy.model="$model" --set policy.url="http://127.0.0.1:$port/v1" \
    --set run.task="$SLURM_ARRAY_TASK_ID" --set run.tasks="$SLURM_ARRAY_TASK_COUNT" \
    --set sandbox.backend=process
