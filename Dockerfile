FROM python:3.11.13-slim-bookworm AS build
WORKDIR /opt/source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
COPY flows flows
COPY tasks tasks
COPY expectations expectations
COPY migrations migrations
# With `--build-arg PACKAGE=.[cluster]`, the image can also be a Dask scheduler or worker.
# The other extras go the same way: `PACKAGE=.[dlt,iceberg]`.
ARG PACKAGE=.
ENV UV_COMPILE_BYTECODE=1
RUN python -m venv /opt/installer && /opt/installer/bin/pip install --quiet --constraint constraints.txt uv
RUN python -m venv --without-pip /opt/partita \
    && /opt/installer/bin/uv pip install --python /opt/partita/bin/python --constraint constraints.txt "$PACKAGE"

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/partita /opt/partita
RUN useradd --uid 1000 --create-home partita
# Prefect's own files go where any user id may write, as a worker often takes that of the pipeline folder's owner.
ENV PATH=/opt/partita/bin:$PATH \
    USER=partita \
    PYTHONUNBUFFERED=1 \
    PREFECT_HOME=/tmp/prefect \
    PREFECT_UI_STATIC_DIRECTORY=/tmp/prefect/ui \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1
USER 1000
WORKDIR /pipeline
# Deploys the prefect.yaml of the working folder to the server at PREFECT_API_URL, and runs its flows.
CMD ["sh", "-c", "prefect work-pool create partita --type process --overwrite && prefect --no-prompt deploy --all && exec prefect worker start --pool partita"]
