# A few minutes on a laptop's CPU: a small model on a dozen word problems.
round: 1
problems: demo_problems.jsonl
policy:
  backend: torch
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  prompt: bootstrap
  prompt_file: arithmetic
  temperature: 0.7
  max_step_tokens: 80
search:
  rollouts: 6
  candidates: 4
  max_depth: 6
  prefetch: false  # Prefetching saves requests to a server, and the demo uses no server.
sandbox:
  backend: process
run:
  commit_seconds: 20
