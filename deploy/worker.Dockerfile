# The worker image for Flink and Dataflow. From the repository's root:
#   docker build -f deploy/worker.Dockerfile -t REGISTRY/stepmine-worker .
# The driver must have the same versions of Python, Beam and stepmine as this image. It holds no model
# and no Docker engine: use the `server` back end and the `process` sandbox. See docs/clusters.md.
ARG BEAM_IMAGE=apache/beam_python3.11_sdk:2.78.0
FROM ${BEAM_IMAGE}

# For a workspace on Google Cloud Storage, pass --build-arg STORAGE=gcsfs.
ARG STORAGE=s3fs

COPY pyproject.toml setup.py constraints.txt README.md LICENSE /opt/stepmine/
COPY stepmine /opt/stepmine/stepmine
RUN pip install --no-cache-dir --constraint /opt/stepmine/constraints.txt /opt/stepmine ${STORAGE}

# The entry point stays Beam's boot loader. With --worker_pool it starts the pool that Flink needs.
