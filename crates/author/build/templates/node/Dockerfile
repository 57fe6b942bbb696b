ARG NODE_IMAGE
FROM ${NODE_IMAGE}
ARG ADDITIONAL_PACKAGE
RUN if [ -z "$ADDITIONAL_PACKAGE" ]; then :; elif command -v apk; then apk add --no-cache $ADDITIONAL_PACKAGE; \
    else apt-get update && apt-get install -y --no-install-recommends $ADDITIONAL_PACKAGE && rm -rf /var/lib/apt/lists/*; fi
ARG TARGETARCH
COPY .funi/watchdog-${TARGETARCH} /usr/local/bin/fwatchdog
COPY --chown=12000:12000 dependencies/ /home/app/function/
WORKDIR /home/app/function
RUN --mount=type=secret,id=npmrc,target=/root/.npmrc --mount=type=secret,id=netrc,target=/root/.netrc \
    chown 12000:12000 /home/app && if [ -e package.json ]; then \
    npm install --omit=dev --no-audit --no-fund && rm -rf /root/.npm; fi
WORKDIR /home/app
COPY --chown=12000:12000 app/ ./
ARG PORT=8080
ENV port=${PORT} HOME=/home/app mode=http prefix_logs=false
ENV fprocess="node index.js" upstream_url=http://127.0.0.1:3000
USER 12000:12000
ENTRYPOINT []
CMD ["/usr/local/bin/fwatchdog"]
