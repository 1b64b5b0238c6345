# The first round: a large instruct model, prompted with examples. It needs four GPUs of 80 GB:
#   vllm serve Qwen/Qwen2.5-72B-Instruct --tensor-parallel-size 4
round: 1
policy:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: Qwen/Qwen2.5-72B-Instruct
  prompt: bootstrap
search:
  rollouts: 8
  candidates: 5
sandbox:
  backend: docker
