ARG PARENT
FROM ${PARENT}
COPY sandbox /usr/local/lib/python3.11/dist-packages/sandbox
RUN python -m compileall -q --invalidation-mode unchecked-hash /usr/local/lib/python3.11/dist-packages/sandbox
