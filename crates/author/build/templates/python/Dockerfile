ARG PYTHON_IMAGE
FROM ${PYTHON_IMAGE}
ARG ADDITIONAL_PACKAGE
RUN if [ -z "$ADDITIONAL_PACKAGE" ]; then :; elif command -v apk; then apk add --no-cache $ADDITIONAL_PACKAGE; \
    else apt-get update && apt-get install -y --no-install-recommends $ADDITIONAL_PACKAGE && rm -rf /var/lib/apt/lists/*; fi
ARG TARGETARCH
COPY .funi/watchdog-${TARGETARCH} /usr/local/bin/fwatchdog
COPY --chown=12000:12000 dependencies/ /home/app/function/
WORKDIR /home/app/function
RUN --mount=type=secret,id=pipconf,target=/etc/pip.conf --mount=type=secret,id=netrc,target=/root/.netrc \
    chown 12000:12000 /home/app && if [ -e requirements.txt ]; then \
    python3 -m pip install --no-cache-dir --disable-pip-version-check --target /home/app/packages -r requirements.txt; fi
WORKDIR /home/app
COPY --chown=12000:12000 app/ ./
ARG PORT=8080
ENV port=${PORT} HOME=/home/app mode=http prefix_logs=false
ENV PYTHONUNBUFFERED=1 PYTHONPATH=/home/app/packages PATH=${PATH}:/home/app/packages/bin
ENV fprocess="python3 index.py" upstream_url=http://127.0.0.1:5000
USER 12000:12000
CMD ["/usr/local/bin/fwatchdog"]
