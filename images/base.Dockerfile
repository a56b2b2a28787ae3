# Where this cannot be pulled, codeact bootstraps the same system with mmdebstrap.
ARG RELEASE
FROM debian:${RELEASE}-slim
ARG PACKAGES
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ${PACKAGES} \
    && rm -rf /var/lib/apt/lists/*
