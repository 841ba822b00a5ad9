# Two nodes on PostgreSQL, behind Caddy. See docs/install.md.
name: reins

x-node: &node
  build: ../..
  restart: unless-stopped
  stop_grace_period: 30s
  env_file: .env
  environment:
    REINS_CONFIG: /etc/reins/reins.yaml
    REINS_DATABASE: postgres://reins:${POSTGRES_PASSWORD:?put it in .env}@postgres/reins
  depends_on:
    postgres: {condition: service_healthy}

services:
  one:
    <<: *node
    volumes: [one:/data, workspaces:/workspaces, ./config:/etc/reins:ro]
  two:
    <<: *node
    volumes: [two:/data, workspaces:/workspaces, ./config:/etc/reins:ro]

  balancer:
    image: caddy:2.11 # 2.11.2 or later: older ones fail a POST that first meets a dead node
    restart: unless-stopped
    ports: ["127.0.0.1:18789:18789"]
    volumes: [./Caddyfile:/etc/caddy/Caddyfile:ro]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: reins
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, reins]
      interval: 2s
      retries: 30

volumes: {one: {}, two: {}, workspaces: {}, postgres: {}}
