# A thinking model that calls a Python tool, on a chat endpoint. Not run with that model.
#   vllm serve Qwen/Qwen3-8B --reasoning-parser qwen3 --enable-auto-tool-choice --tool-call-parser hermes
round: 1
policy:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: Qwen/Qwen3-8B
  format: tool_calls
  api: chat
  thinking: true
  # The sampling that its model card advises for thinking.
  temperature: 0.6
  top_p: 0.95
  extra_body: {top_k: 20}
  timeout_seconds: 3600
search:
  rollouts: 8
  candidates: 4
sandbox:
  backend: docker
run:
  concurrency: 64 # Each tree holds many thousands of tokens in the server's cache.
