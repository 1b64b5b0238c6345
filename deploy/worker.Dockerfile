# The worker image for Flink and Dataflow. From the repository's root:
#   docker build -f deploy/worker.Dockerfile -t REGISTRY/stepmine-worker .
# The driver must have the same Python and Beam versions as this image.
ARG BEAM_IMAGE=apache/beam_python3.11_sdk:2.78.0
FROM ${BEAM_IMAGE}

# For a workspace on Google Cloud Storage, pass --build-arg STORAGE=gcsfs.
ARG STORAGE=s3fs

COPY pyproject.toml setup.py constraints.txt README.md LICENSE /opt/stepmine/
COPY stepmine /opt/stepmine/stepmine
RUN pip install --no-cache-dir --constraint /opt/stepmine/constraints.txt /opt/stepmine ${STORAGE}

# The base image's entry point, Beam's boot loader, stays.
