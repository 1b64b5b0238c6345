# SmolLM2 as completer and as critic, behind vLLM, within what a CPU can do in an hour or two.
policy:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  api: chat
  format: prose
  prompt_file: prompt.txt
  temperature: 0.7
  max_step_tokens: 400
label:
  completions: 32
  patience: 8
reviewer:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  max_tokens: 400
  extra_body:  # Left to itself, a model this small seldom ends with a verdict.
    structured_outputs:
      regex: '[^\n]{1,400}\nFirst wrong part: (none|[1-9][0-9]?)'
run:
  limit: 60
