# Turnkeep on one host. Secrets and settings come from .env: see docs/deploying.md.
name: turnkeep

x-turnkeep: &turnkeep
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 40s # longer than TURNKEEP_DRAIN_SECONDS
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - path: .env
      required: false
  environment:
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env, from openssl rand -hex 32}@redis:6379
    TEMPORAL_ADDRESS: temporal:7233
    TURNKEEP_TEMPORAL_UI_URL: ${TURNKEEP_TEMPORAL_UI_URL:-http://127.0.0.1:8233}
    INTERNAL_API_TOKEN: ${INTERNAL_API_TOKEN:?set it in .env, from openssl rand -hex 32}
    TURNKEEP_OPERATOR_TOKEN: ${TURNKEEP_OPERATOR_TOKEN:?set it in .env, from openssl rand -hex 32}
    POSTGRES_PASSWORD: "" # in .env too, but only Temporal needs it
  depends_on:
    redis:
      condition: service_healthy
    temporal-namespace:
      condition: service_completed_successfully

services:
  gateway:
    <<: *turnkeep
    command: [serve, "${APP:-turnkeep.demo:app}", --host, 0.0.0.0, --port, "8000", --no-worker]
    ports: ["127.0.0.1:8000:8000"] # put a proxy that speaks TLS before it
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *turnkeep
    command: [worker, "${APP:-turnkeep.demo:app}"]
    deploy:
      replicas: 2

  redis:
    image: redis:8
    restart: unless-stopped
    command: >-
      redis-server --requirepass ${REDIS_PASSWORD:?set it in .env, from openssl rand -hex 32}
      --appendonly yes --appendfsync always
      --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env, from openssl rand -hex 32}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 60

  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &postgres-password "${POSTGRES_PASSWORD:?set it in .env, from openssl rand -hex 32}"
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 2s
      retries: 60

  temporal-schema:
    image: &temporal-tools temporalio/admin-tools:1.31.0
    environment:
      SQL_PASSWORD: *postgres-password
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        migrate() {
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d /etc/temporal/schema/postgresql/v12/$$2/versioned
        }
        migrate temporal temporal
        migrate temporal_visibility visibility
    depends_on:
      postgres:
        condition: service_healthy

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *postgres-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs:
      - source: temporal
        target: /etc/temporal/dynamic.yaml
    depends_on:
      temporal-schema:
        condition: service_completed_successfully

  temporal-namespace:
    image: *temporal-tools
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [/bin/sh, -ec]
    command:
      - |
        for attempt in $$(seq 60); do
          temporal operator namespace describe --namespace default && exit
          temporal operator namespace create --namespace default --retention 7d || sleep 2
        done
        exit 1
    depends_on: [temporal]

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NOTIFY_ON_NEW_VERSION: "false"
    ports: ["127.0.0.1:8233:8080"] # it has no sign-in
    depends_on: [temporal]

configs:
  temporal:
    content: |
      system.enableEagerWorkflowStart: [{value: true}]
      system.enableActivityEagerExecution: [{value: true}]
      frontend.enableServerVersionCheck: [{value: false}]

volumes:
  redis:
  postgres:
