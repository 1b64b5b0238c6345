# A small model writes short programs on a CPU, and hidden tests grade them.
problems: small_programs.jsonl
task:
  name: code
policy:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  chat_template: true
  temperature: 0.8
  max_step_tokens: 160
search:
  rollouts: 6
  candidates: 4
  max_depth: 6
  token_budget: 1200
