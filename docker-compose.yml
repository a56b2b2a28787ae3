# The web page, in a container. See docs/web.md.
#   docker compose up                                                   with the host's Ollama
#   CODEACT_OLLAMA=ollama:11434 docker compose --profile ollama up      with Ollama beside it
services:
  server:
    image: codeact-server
    build:
      context: .
      dockerfile: deploy/Dockerfile
    command: ["serve", "--host=0.0.0.0", "--port=${CODEACT_PORT:-8765}"]
    ports:
      - "127.0.0.1:${CODEACT_PORT:-8765}:${CODEACT_PORT:-8765}"
    environment:
      CODEACT_HOME: /store
      CODEACT_MODEL: ${CODEACT_MODEL:-}
      CODEACT_TOKEN: ${CODEACT_TOKEN:-}
      # The time zone of cells. A container cannot see the machine's, so with neither of these it is UTC.
      CODEACT_TIMEZONE: ${CODEACT_TIMEZONE:-}
      TZ: ${TZ:-}
      OLLAMA_HOST: ${CODEACT_OLLAMA:-host.docker.internal:11434}
      # The name that the audit log records for the server's own token.
      LOGNAME: ${USER:-owner}
    extra_hosts:
      # Docker Desktop knows this name by itself. Docker on Linux has to be told.
      - "host.docker.internal:host-gateway"
    volumes:
      - store:/store
      # Sandboxes are started through this socket, as siblings of the server, and never see it themselves.
      # Whoever controls the server's process controls Docker, and so is as good as root on this machine.
      - ${CODEACT_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    stop_grace_period: 30s
    restart: unless-stopped

  ollama:
    image: ollama/ollama
    profiles: [ollama]
    volumes:
      - models:/root/.ollama
    restart: unless-stopped

volumes:
  store:
  models:
