ARG BASE=python:3.13-slim

# A stage of its own, so that the dependency layer is rebuilt only when the list itself changes.
FROM ${BASE} AS requirements
COPY pyproject.toml /
RUN python3 -c 'import tomllib; project = tomllib.load(open("/pyproject.toml", "rb"))["project"]; \
print(*project["dependencies"], *project["optional-dependencies"]["msk"], sep="\n")' > /requirements.txt

FROM ${BASE}
# For a build with no package index, from wheels in a mounted folder.
ARG PIP_NO_INDEX=0
ARG PIP_FIND_LINKS
ARG PIP_NO_CACHE_DIR=1
ARG PIP_DISABLE_PIP_VERSION_CHECK=1
ENV PATH=/opt/headrace/bin:$PATH PYTHONUNBUFFERED=1

# Some libraries fail for a user who has no name.
RUN echo 'headrace:x:65532:65532::/nonexistent:/usr/sbin/nologin' >> /etc/passwd

# The root is read-only at run time, so all bytecode is compiled now: pip does the packages', and slim images ship
# without the standard library's.
COPY --from=requirements /requirements.txt /opt/headrace/
RUN python3 -m compileall -q -x '/(tests?|site-packages)/' "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && python3 -m venv /opt/headrace \
    && /opt/headrace/bin/pip install --requirement /opt/headrace/requirements.txt

COPY . /usr/src/headrace
RUN pip install --no-deps /usr/src/headrace

# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["headrace"]
