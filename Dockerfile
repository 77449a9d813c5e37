ARG BASE=python:3.12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY rescheduler rescheduler
COPY k8s k8s
COPY config config
RUN python3 -m venv /opt/rescheduler && /opt/rescheduler/bin/pip install --no-cache-dir .

FROM ${BASE}
COPY --from=build /opt/rescheduler /opt/rescheduler
ENV NUMBA_CACHE_DIR=/tmp/kernels
USER 65532:65532
ENTRYPOINT ["/opt/rescheduler/bin/rescheduler"]
CMD ["run"]
