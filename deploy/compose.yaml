# DATA=/folder/with/the/log docker compose -f deploy/compose.yaml up --build
name: cyp

x-locked-down: &locked-down
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # It has no password, and so no published port.
  redis:
    <<: *locked-down
    image: redis:7.4-alpine
    user: redis
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # Trains once and exits. Again: docker compose run --rm trainer
  trainer:
    <<: *locked-down
    build: ..
    command: [train, "/data/${LOG:-train.csv}", --ads, "/data/${ADS:-ads.csv}"]
    environment:
      CYP_STORE: redis://redis:6379
    volumes:
      - ${DATA:?set DATA to the absolute path of a folder with the click log and the ads file}:/data:ro
      - archive:/var/lib/cyp:ro
      - /tmp # On disk, since DuckDB spills large logs there.
    healthcheck:
      disable: true
    depends_on:
      redis: {condition: service_healthy}

  service:
    <<: *locked-down
    build: ..
    environment:
      CYP_STORE: redis://redis:6379
      CYP_CACHE_DIR: /var/cache/cyp
      CYP_WORKERS: ${CYP_WORKERS:-1}
      CYP_API_KEY: ${CYP_API_KEY:-}
      CYP_ADMIN_TOKEN: ${CYP_ADMIN_TOKEN:-}
      CYP_MAX_FEEDBACK_BYTES: ${CYP_MAX_FEEDBACK_BYTES:-}
    tmpfs: ["/tmp:mode=1777"]
    volumes: ["last-model:/var/cache/cyp"]
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 25s
    depends_on: [redis]
    restart: unless-stopped

  learner:
    <<: *locked-down
    build: ..
    command: [learn, --archive, /var/lib/cyp/archive, --require-key]
    deploy:
      replicas: 0${CYP_API_KEY:+1} # None without a key, since anyone could then teach the model.
    environment:
      CYP_STORE: redis://redis:6379
      CYP_API_KEY: ${CYP_API_KEY:-}
      CYP_MAX_FEEDBACK_BYTES: ${CYP_MAX_FEEDBACK_BYTES:-}
    tmpfs: ["/tmp:mode=1777"]
    volumes: ["archive:/var/lib/cyp"]
    healthcheck:
      disable: true
    depends_on: [redis]
    restart: unless-stopped

  prometheus:
    <<: *locked-down
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

volumes:
  redis:
  last-model:
  archive:
  prometheus:
