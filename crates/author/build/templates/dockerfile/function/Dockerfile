# Any image that serves HTTP on port 8080 will do. This one starts `fprocess` for each call.
ARG RUNTIME_IMAGE=docker.io/library/alpine:3
FROM ${RUNTIME_IMAGE}

# `funi build` brings this file.
ARG TARGETARCH
COPY .funi/watchdog-${TARGETARCH} /usr/local/bin/fwatchdog

ENV mode=streaming fprocess=cat
USER 12000:12000
CMD ["/usr/local/bin/fwatchdog"]
