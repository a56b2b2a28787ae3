ARG PARENT
FROM ${PARENT}
COPY site /opt/extra
# Some wheels ship files that are not meant to compile.
RUN echo "import site; site.addsitedir('/opt/extra')" > /usr/local/lib/python3.11/dist-packages/extra.pth \
    && (python -m compileall -qq -f -j 0 --invalidation-mode unchecked-hash /opt/extra || true)
