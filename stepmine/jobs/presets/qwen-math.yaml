# Qwen2.5-Math with Python, which its makers call tool-integrated reasoning. Not run with that model.
#   vllm serve Qwen/Qwen2.5-Math-7B-Instruct
round: 1
policy:
  backend: server
  url: http://127.0.0.1:8000/v1
  model: Qwen/Qwen2.5-Math-7B-Instruct
  format: fenced
  chat_template: true
  prompt: question
  # The model switches to code on this exact system prompt, from its model card.
  system: >-
    Please integrate natural language reasoning with programs to solve the problem above,
    and put your final answer within \boxed{}.
  max_step_tokens: 2048 # Its context holds 4,096.
sandbox:
  backend: docker
