"""The `vllm` back ends: vLLM's async engine, owned by the worker's process."""
