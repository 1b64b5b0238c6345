# The third round, with the policy and the reward model that were trained after round 2. Each needs
# a server. These two share one GPU, so start the second once the first is up:
#   vllm serve WORKSPACE/models/policy-2 --served-model-name policy-2 --gpu-memory-utilization 0.55
#   vllm serve WORKSPACE/models/ppm-2 --served-model-name ppm-2 --gpu-memory-utilization 0.35 \
#     --runner pooling --port 8001
round: 3
policy:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: policy-2
  prompt: tuned
reward:
  backend: server
  url: http://127.0.0.1:8001/v1
  model: ppm-2
search:
  rollouts: 16
  extra_rollouts: [16]
  candidates: 8
sandbox:
  backend: docker
