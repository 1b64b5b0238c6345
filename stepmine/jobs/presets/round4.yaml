# Policy 3 and PPM 3, served as in round 3, with more effort for what is still unsolved.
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
