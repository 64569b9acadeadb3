# One host's worth of Stategate. docs/deploying.md has the steps.
name: stategate

x-stategate: &stategate
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
    temporal: { condition: service_healthy }

x-settings: &settings
  TEMPORAL_ADDRESS: temporal:7233
  STATEGATE_DATABASE_URL: postgresql://stategate@postgres/stategate
  PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
  STATEGATE_APPROVERS: /approvers/approvers.toml

services:
  worker:
    <<: *stategate
    # On a database that you migrate yourself, leave --create out.
    command: [sh, -c, stategate migrate --create && exec stategate worker]
    stop_grace_period: 90s # for the calls that are under way
    environment:
      <<: *settings
      STATEGATE_MODEL: ${STATEGATE_MODEL:-}
      STATEGATE_MODEL_API: ${STATEGATE_MODEL_API:-}
      STATEGATE_MODEL_PRICE: ${STATEGATE_MODEL_PRICE:-}
      STATEGATE_MODEL_EFFORT: ${STATEGATE_MODEL_EFFORT:-}
      OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    volumes:
      - approvers:/approvers:ro
      - cache:/home/stategate/.cache

  inbox:
    <<: *stategate
    command: >-
      stategate serve --host 0.0.0.0 --url http://localhost:8234
      --web-ui http://localhost:8233 --keys /keys
    environment:
      <<: *settings
      STATEGATE_API_TOKEN: ${STATEGATE_API_TOKEN:-}
    ports:
      - 127.0.0.1:8234:8234
    volumes:
      - approvers:/approvers
      - keys:/keys

  # The development server: one process on a SQLite file, with no authentication.
  temporal:
    image: temporalio/temporal:1.7.0
    command: server start-dev --ip 0.0.0.0 --db-filename /home/temporal/temporal.db
    restart: unless-stopped
    ports:
      - 127.0.0.1:7233:7233
      - 127.0.0.1:8233:8233
    volumes:
      - temporal:/home/temporal
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default]
      interval: 5s
      retries: 24

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: stategate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stategate]
      interval: 5s
      retries: 24

volumes:
  approvers:
  cache:
  keys:
  postgres:
  temporal:
