ARG GO_IMAGE
ARG RUNTIME_IMAGE
FROM --platform=${BUILDPLATFORM} ${GO_IMAGE} AS build
ARG ADDITIONAL_PACKAGE
RUN if [ -z "$ADDITIONAL_PACKAGE" ]; then :; elif command -v apk; then apk add --no-cache $ADDITIONAL_PACKAGE; \
    else apt-get update && apt-get install -y --no-install-recommends $ADDITIONAL_PACKAGE && rm -rf /var/lib/apt/lists/*; fi
ARG TARGETOS
ARG TARGETARCH
ARG CGO_ENABLED=0
ARG GOFLAGS
ARG GOPRIVATE
ARG GOPROXY
COPY app/function/ /source/
WORKDIR /source
RUN --mount=type=cache,id=funi-go,target=/cache --mount=type=secret,id=netrc,target=/root/.netrc \
    mkdir -p static && GOCACHE=/cache/build GOMODCACHE=/cache/modules GOOS=$TARGETOS GOARCH=$TARGETARCH GOWORK=off \
    go build -mod="$([ -d vendor ] && echo vendor || echo mod)" -ldflags="-s -w" -o /out/handler ./funimain && \
    mv static /out/

FROM ${RUNTIME_IMAGE}
ARG TARGETARCH
COPY .funi/watchdog-${TARGETARCH} /usr/local/bin/fwatchdog
COPY --from=build --chown=12000:12000 /out/ /home/app/
WORKDIR /home/app
ARG PORT=8080
ENV port=${PORT} HOME=/home/app mode=http prefix_logs=false
ENV fprocess=./handler upstream_url=http://127.0.0.1:8082
USER 12000:12000
CMD ["/usr/local/bin/fwatchdog"]
