# A small model as completer and as critic, with limits that let two CPU cores finish.
# With a GPU, name a stronger model, and leave out prompt_file, max_step_tokens, label and run.
policy:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  format: prose
  prompt_file: processbench_prompt.txt
  max_step_tokens: 200
label:
  completions: 16
  patience: 4
reviewer:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  max_tokens: 384
run:
  limit: 60
