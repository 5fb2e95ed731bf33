# tminus on Redis, in front of one RocketMQ broker, for clients on this machine:
#   TMINUS_ADMIN_TOKEN=choose-one docker compose -f deploy/compose.yaml up --build
# The broker's topics last only as long as its container.
name: tminus

services:
  tminus:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      TMINUS_UPSTREAM: namesrv:9876
      TMINUS_REDIS: redis://redis:6379
      TMINUS_ADVERTISE: 127.0.0.1 # where clients find the published ports; "tminus" for clients in this file
      TMINUS_BROKER_PORTS: 19911-19971
      TMINUS_PROTOCOLS: remoting,grpc,http
      TMINUS_ADMIN: 0.0.0.0:9880
      TMINUS_ADMIN_TOKEN: ${TMINUS_ADMIN_TOKEN:?choose a token for the console}
    ports:
      - 127.0.0.1:9876:9876
      - 127.0.0.1:9880:9880
      - 127.0.0.1:19909-19971:19909-19971 # 16 masters and slaves, each with its VIP port two below
    depends_on:
      redis: {condition: service_healthy}
      broker: {condition: service_started}
    stop_grace_period: 30s
    restart: unless-stopped

  redis:
    image: redis:7.4
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30
    restart: unless-stopped

  namesrv:
    image: apache/rocketmq:5.3.2
    command: [sh, mqnamesrv]
    environment: {JAVA_OPT_EXT: -Xms256m -Xmx256m -Xmn128m}

  broker:
    image: apache/rocketmq:5.3.2
    command: [sh, mqbroker]
    hostname: broker-a # its name, which held messages are addressed to, so it must not change
    environment: {NAMESRV_ADDR: "namesrv:9876", JAVA_OPT_EXT: -Xms1g -Xmx1g -Xmn512m}
    depends_on: [namesrv]

volumes:
  redis:
