# The second round, with the policy that was trained on round 1's data:
#   vllm serve WORKSPACE/models/policy-1 --served-model-name policy-1
round: 2
policy:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: policy-1
  prompt: tuned
search:
  rollouts: 16
  extra_rollouts: [16]
  candidates: 8
sandbox:
  backend: docker
