# The server's image, built from packages that build_offline.py downloaded on the host.
ARG PARENT
FROM ${PARENT}
ENV LANG=C.UTF-8
COPY site /usr/local/lib/python3.11/dist-packages
# The `codeact` launcher points to the host's Python, so point it to this image's.
RUN cd /usr/local/lib/python3.11/dist-packages/bin \
    && printf '#!/usr/bin/python3\nfrom codeact.cli import main\nmain()\n' > /usr/local/bin/codeact \
    && chmod 755 /usr/local/bin/codeact && mv uv /usr/local/bin/
ENTRYPOINT ["codeact"]
