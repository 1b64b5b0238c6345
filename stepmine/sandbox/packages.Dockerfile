# Adds the libraries of `sandbox.packages` to the sandbox's image. The two lists are written at
# build time, with the versions that are installed beside stepmine.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}

USER 0:0
COPY requirements.txt constraints.txt /stepmine/
RUN python -m pip install --no-cache-dir -r /stepmine/requirements.txt -c /stepmine/constraints.txt

USER 65534:65534
