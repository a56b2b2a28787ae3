# The server. Where neither a registry nor an index can be reached from a build, use build_offline.py.
FROM python:3.12-slim
COPY pyproject.toml README.md LICENS[E] /source/
COPY codeact /source/codeact
COPY sandbox /source/sandbox
COPY images /source/images
RUN pip install --no-cache-dir "/source[web]" && rm -rf /source
ENTRYPOINT ["codeact"]
