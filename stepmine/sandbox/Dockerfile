# The image of the docker sandbox. It holds only Python and the libraries that steps may import:
# the fork server is sent to each container when it starts.
ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}

# A base that already has the libraries needs no network. The versions are fixed because a step's
# printed output depends on them.
RUN python -c "import sympy, numpy, scipy" 2>/dev/null \
    || python -m pip install --no-cache-dir sympy==1.14.0 numpy==2.4.6 scipy==1.17.1

# Slim images ship the standard library without bytecode, and a read-only root cannot cache any.
RUN python -c "import compileall, os, re; compileall.compile_dir(os.path.dirname(os.__file__), \
    rx=re.compile('/(site-packages|tests?)/'), quiet=2)"

USER 65534:65534
