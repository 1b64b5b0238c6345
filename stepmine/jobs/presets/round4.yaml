# The fourth round, which gives unsolved problems many more rollouts. The policy and the reward model
# each need a server. These two share one GPU, so start the second once the first is up:
#   vllm serve WORKSPACE/models/policy-3 --served-model-name policy-3 --gpu-memory-utilization 0.55
#   vllm serve WORKSPACE/models/ppm-3 --served-model-name ppm-3 --gpu-memory-utilization 0.35 \
#     --runner pooling --port 8001
round: 4
policy:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: policy-3
  prompt: tuned
reward:
  backend: server
  url: http://127.0.0.1:8001/v1
  model: ppm-3
search:
  trees: 2
  rollouts: 16
  extra_rollouts: [64, 128]
  candidates: 16
  token_budget: 262144
sandbox:
  backend: docker
