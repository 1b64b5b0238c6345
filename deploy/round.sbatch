#!/usr/bin/env bash
# Each task has its own GPU, its own vLLM and its own share of the problems:
#   sbatch deploy/round.sbatch JOB WORKSPACE MODEL [REWARD_MODEL]
#   sbatch --gpus=4 deploy/round.sbatch round1 runs/math Qwen/Qwen2.5-72B-Instruct
#   sbatch deploy/round.sbatch round3 runs/math policy-2 ppm-2
# A model is a Hugging Face name, a folder, or one of the workspace's own. $VLLM_ARGS goes to each
# server, and $STEPMINE_ARGS to `generate`. Submit it again after preemptions; only what is missing
# is done.
#SBATCH --array=0-7
#SBATCH --nodes=1
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=48G
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail

if (($# < 3)); then
    echo "usage: sbatch round.sbatch JOB WORKSPACE MODEL [REWARD_MODEL]" >&2
    exit 2
fi
job=$1 workspace=$2 model=$3 reward=${4:-}
read -ra vllm_args <<<"${VLLM_ARGS:-}"
read -ra stepmine_args <<<"${STEPMINE_ARGS:-}"
port=$((20000 + 2 * (SLURM_JOB_ID % 5000)))
settings=(--set run.task="$SLURM_ARRAY_TASK_ID" --set run.tasks="$SLURM_ARRAY_TASK_COUNT")
servers=()
trap '((${#servers[@]} == 0)) || kill "${servers[@]}" || true' EXIT

# The first sandbox that passes its proofs on this node, found before any model is loaded.
sandbox='' reports=''
for backend in process bubblewrap; do
    if report=$(stepmine doctor --workspace "$workspace" --set sandbox.backend=$backend 2>&1); then
        sandbox=$backend
        break
    fi
    reports+=$report$'\n'
done
if [[ -z $sandbox ]]; then
    echo "${reports}This node does not pass \`stepmine doctor\`, so no model was loaded." >&2
    exit 1
fi
settings+=(--set sandbox.backend="$sandbox")

# serve SECTION MODEL PORT FLAGS...: returns when it answers, so that the next sees its memory taken.
serve() {
    local section=$1 name=$2 port=$3 source=$2
    [[ -d $workspace/models/$name ]] && source=$workspace/models/$name
    vllm serve "$source" --served-model-name "$name" --host 127.0.0.1 --port "$port" \
        --tensor-parallel-size "${SLURM_GPUS_ON_NODE:-1}" "${@:4}" ${vllm_args[@]+"${vllm_args[@]}"} &
    servers+=($!)
    until curl --silent --fail --noproxy '*' "http://127.0.0.1:$port/health"; do
        if ! kill -0 $! 2>/dev/null; then
            echo "The $section server ended while it was starting. Its log above has the cause." >&2
            exit 1
        fi
        sleep 2
    done
    settings+=(--set "$section.backend=server" --set "$section.model=$name")
    settings+=(--set "$section.url=http://127.0.0.1:$port/v1")
}

if [[ -n $reward ]]; then
    serve policy "$model" "$port" --enable-prompt-tokens-details --gpu-memory-utilization 0.55
    serve reward "$reward" $((port + 1)) --runner pooling --gpu-memory-utilization 0.35
else
    serve policy "$model" "$port" --enable-prompt-tokens-details
fi

stepmine generate "$job" --workspace "$workspace" "${settings[@]}" \
    ${stepmine_args[@]+"${stepmine_args[@]}"} &
driver=$!
# Slurm's warning goes on to stepmine, which commits its finished trees.
trap 'kill -TERM $driver; wait $driver' TERM
wait $driver
