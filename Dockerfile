# No patch number: only the newest patch of a version is rebuilt with fixes.
# The full image has a compiler, which Faust needs on Arm, where it has no wheel.
FROM python:3.13-trixie AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/sendonce \
    && /opt/sendonce/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim-trixie
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp sendonce \
    && install -d -o 10001 -g 10001 /var/lib/sendonce/attachments
COPY --from=build /opt/sendonce /opt/sendonce
ENV PATH=/opt/sendonce/bin:$PATH \
    PYTHONUNBUFFERED=1
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
CMD ["sendonce", "worker"]
