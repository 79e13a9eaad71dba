# Build from the top of the checkout:  docker build -f deploy/Dockerfile -t distsparse:0.2.0 .

# Any image that has Python 3.14, with venv, will do.
ARG BASE=python:3.14-slim
FROM ${BASE}
ARG EXTRAS=s3

COPY pyproject.toml README.md /source/
COPY distsparse /source/distsparse
RUN python3 -m venv /opt/distsparse \
 && /opt/distsparse/bin/pip install --no-cache-dir "/source[${EXTRAS}]" \
 && rm -r /source \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp distsparse

# Kernels are compiled for the processor that runs them, which is rarely the one that builds the
# image. They and all other caches go to /tmp, so the root file system can be read-only.
ENV PATH=/opt/distsparse/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/kernels \
    PYTHONUNBUFFERED=1
WORKDIR /tmp
USER 10001:10001
CMD ["distsparse", "--help"]
