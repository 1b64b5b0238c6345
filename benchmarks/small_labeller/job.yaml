# SmolLM2 as completer and as critic, behind vLLM, within what a CPU can do in an hour.
policy:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  format: prose
  prompt_file: prompt.txt
  temperature: 0.7
  max_step_tokens: 200
  timeout_seconds: 7200
label:
  completions: 24
  patience: 6
reviewer:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: HuggingFaceTB/SmolLM2-360M-Instruct
  max_tokens: 400
  timeout_seconds: 7200
  extra_body:  # Left to itself, a model this small seldom ends with a verdict.
    structured_outputs:
      regex: '[^\n]{1,400}\nFirst wrong part: (none|[1-9][0-9]?)'
run:
  limit: 60
