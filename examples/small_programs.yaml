# A small model writes short programs on a CPU, and hidden tests grade them.
problems: small_programs.jsonl
task:
  name: code
policy:
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  chat_template: true
  system: You are a terse programmer. Write only the function, with no comments or explanation.
  temperature: 0.9
  max_step_tokens: 256
search:
  rollouts: 8
  unsteered_rollouts: 6
  candidates: 6
  max_depth: 6
  token_budget: 2000
