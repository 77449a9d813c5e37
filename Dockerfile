# Any glibc image with Python 3.11 or newer and its venv module will do.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY requirements.lock ./
RUN python3 -m venv /opt/rescheduler \
    && /opt/rescheduler/bin/pip install --no-cache-dir --no-compile --no-deps -r requirements.lock
COPY pyproject.toml README.md ./
COPY rescheduler rescheduler
# .dockerignore leaves out the sandbox and the manifests that it installs. Building the package
# needs their folders to exist.
RUN mkdir k8s config
# Nothing can write bytecode on a read-only root. Hashed, it outlives a change of file times.
RUN /opt/rescheduler/bin/pip install --no-cache-dir --no-compile --no-deps . \
    && /opt/rescheduler/bin/pip check \
    && /opt/rescheduler/bin/pip uninstall --yes pip setuptools \
    && find /opt/rescheduler/lib -type d \( -name tests -o -name test \) -prune -exec rm -r {} + \
    && python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash /opt/rescheduler/lib
# Away from the source, so that the installed package is the one that is compiled.
WORKDIR /
ENV RESCHEDULER_KERNELS=/opt/rescheduler/kernels
RUN /opt/rescheduler/bin/python -m rescheduler.runtime.prebuilt

FROM ${BASE}
COPY --from=build /opt/rescheduler /opt/rescheduler
ENV RESCHEDULER_KERNELS=/opt/rescheduler/kernels PATH=/opt/rescheduler/bin:${PATH}
# Numba reads kernels only from a folder that it can write, so links to them are made there. A
# container can write to /dev/shm even if its root is read-only.
ENV NUMBA_CACHE_DIR=/dev/shm/rescheduler
USER 65532:65532
ENTRYPOINT ["/opt/rescheduler/bin/rescheduler"]
CMD ["run"]
