# PostgreSQL, a Prefect server and a worker for one pipeline. docs/service.md explains the variables.
name: partita

x-prefect-password: &prefect-password admin:${PREFECT_PASSWORD:?choose a password for the Prefect UI}
x-postgres-password: &postgres-password ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
x-pipeline: &pipeline ${PARTITA_PIPELINE:-${PWD}/examples/shop}

services:
  postgres:
    image: postgres:16.9-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: partita
      POSTGRES_DB: partita
      POSTGRES_PASSWORD: *postgres-password
    configs:
      - source: create-prefect-database
        target: /docker-entrypoint-initdb.d/prefect.sql
    volumes:
      - postgres:/var/lib/postgresql/data
    ports:
      - 127.0.0.1:5432:5432
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, partita]
      interval: 3s
      retries: 20

  prefect:
    build: .
    restart: unless-stopped
    init: true
    command: [prefect, server, start]
    environment:
      # Within the container. The port is published on the host's loopback only.
      PREFECT_SERVER_API_HOST: 0.0.0.0
      PREFECT_SERVER_API_PORT: "4200"
      PREFECT_SERVER_API_AUTH_STRING: *prefect-password
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200,http://localhost:4200
      PREFECT_UI_API_URL: /api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: partita
      PREFECT_SERVER_DATABASE_PASSWORD: *postgres-password
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 30

  worker:
    build: .
    restart: unless-stopped
    init: true
    user: ${PIPELINE_OWNER:-1000:1000}
    working_dir: *pipeline
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: *prefect-password
      PARTITA_REGISTRY_URL: postgresql://partita@postgres:5432/partita
      PGPASSWORD: *postgres-password
    volumes:
      # At the same path as on the host, as the views in warehouse.duckdb name their files in full.
      - type: bind
        source: *pipeline
        target: *pipeline
    depends_on:
      prefect: {condition: service_healthy}

configs:
  create-prefect-database:
    content: CREATE DATABASE prefect;

volumes:
  postgres:
