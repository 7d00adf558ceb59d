# Three coordinators, two workers and both emulators. See docs/docker.md.

x-container: &container
  image: ${FRESHET_IMAGE:-freshet}
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-often: &often
  interval: 5s
  timeout: 5s
  start_period: 30s

x-cluster: &cluster
  FRESHET_COORDINATOR: coordinator-1:7070,coordinator-2:7070,coordinator-3:7070
  FRESHET_TOKEN_FILE: /run/freshet/token

x-node: &node
  <<: *container
  restart: unless-stopped
  environment: *cluster
  healthcheck:
    <<: *often
    test: [CMD, freshet, health, "127.0.0.1:7070"]

x-coordinator: &coordinator
  <<: *node
  entrypoint: >-
    freshet coordinator --listen 0.0.0.0:7070 --http 0.0.0.0:8081 --data-dir /data --config /etc/freshet/settings.yaml
    --peers 1=coordinator-1:7070,2=coordinator-2:7070,3=coordinator-3:7070
  depends_on:
    token: {condition: service_completed_successfully}

x-mounts:
  - &token token:/run/freshet:ro
  - &checkpoints checkpoints:/checkpoints
  - &settings ./docker/settings.yaml:/etc/freshet/settings.yaml:ro

services:
  # Builds the image that all share, and makes the token if there is none.
  token:
    <<: *container
    build:
      context: .
      args: [RUST_IMAGE, RUNTIME_IMAGE]
    entrypoint: [sh, -c]
    command:
      - umask 077; test -s /run/freshet/token || head -c 33 /dev/urandom | base64 > /run/freshet/token
    network_mode: none
    volumes: ["token:/run/freshet"]

  coordinator-1:
    <<: *coordinator
    command: --id 1
    ports: ["127.0.0.1:7070:7070", "127.0.0.1:8081:8081"]
    volumes: ["raft-1:/data", *token, *checkpoints, *settings]

  coordinator-2:
    <<: *coordinator
    command: --id 2
    ports: ["127.0.0.1:7071:7070", "127.0.0.1:8082:8081"]
    volumes: ["raft-2:/data", *token, *checkpoints, *settings]

  coordinator-3:
    <<: *coordinator
    command: --id 3
    ports: ["127.0.0.1:7072:7070", "127.0.0.1:8083:8081"]
    volumes: ["raft-3:/data", *token, *checkpoints, *settings]

  worker:
    <<: *node
    # A replica's host name is its container's id, which Docker's DNS knows.
    entrypoint: [sh, -c]
    command: ["exec freshet worker --listen 0.0.0.0:7070 --advertise $$HOSTNAME"]
    deploy: {replicas: 2}
    # A worker takes up to 30 s to hand its tasks over.
    stop_grace_period: 40s
    volumes: [*token, *checkpoints]
    depends_on:
      coordinator-1: {condition: service_healthy}
      coordinator-2: {condition: service_healthy}
      coordinator-3: {condition: service_healthy}
      oss: {condition: service_healthy}
      tablestore: {condition: service_healthy}

  oss:
    <<: *container
    restart: unless-stopped
    entrypoint: >-
      freshet-emulator oss --listen 0.0.0.0:8900 --data-dir /data --access-key-id id --access-key-secret secret
      --bucket landing curated
    networks:
      default:
        # A bucket is addressed by virtual host, so each needs a name here.
        aliases: [landing.oss.internal, curated.oss.internal]
    ports: ["127.0.0.1:8900:8900"]
    # It saves its objects as it stops.
    stop_grace_period: 2m
    volumes: ["oss:/data"]
    healthcheck:
      <<: *often
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/8900"]

  tablestore:
    <<: *container
    restart: unless-stopped
    entrypoint: >-
      freshet-emulator tablestore --listen 0.0.0.0:8800 --data-dir /data --access-key-id id --access-key-secret secret
      --instance demo --partitions 4 --seed /etc/freshet/seed.json
    ports: ["127.0.0.1:8800:8800"]
    volumes: ["tablestore:/data", "./examples/tablestore/seed.json:/etc/freshet/seed.json:ro"]
    healthcheck:
      <<: *often
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/8800"]

  # The client, which `up` does not start: docker compose run --rm freshet jobs
  freshet:
    <<: *container
    profiles: [client]
    working_dir: /project
    environment:
      <<: *cluster
      FRESHET_VAR_endpoint: http://tablestore:8800
      FRESHET_VAR_instance: demo
      FRESHET_VAR_ak_id: id
      FRESHET_VAR_ak_secret: secret
    volumes: [".:/project:ro", *token, *checkpoints]

volumes:
  token:
  checkpoints:
  raft-1:
  raft-2:
  raft-3:
  oss:
  tablestore:
