ARG PARENT
FROM ${PARENT}
ENV HOME=/tmp/home LANG=C.UTF-8
CMD ["python", "-I", "-m", "sandbox"]
# A tmpfs takes the mode of the folder that it covers.
RUN ln -s /usr/bin/python3 /usr/local/bin/python && mkdir /data && mkdir -m 1777 /workspace
COPY locales.py /tmp/locales.py
RUN python /tmp/locales.py && rm /tmp/locales.py
COPY site /usr/local/lib/python3.11/dist-packages
# The root is read-only at run time, so Python could never keep bytecode of its own.
RUN python -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x '/tests?/' \
    /usr/lib/python3.11 /usr/local/lib/python3.11/dist-packages
COPY fonts.py /usr/local/lib/python3.11/dist-packages/codeact_fonts.py
RUN python -c "import codeact_fonts; codeact_fonts.install()" && rm -rf /tmp/home
