FROM docker.io/library/rust:1.95 AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=target \
    cargo build --release --locked --bin funi && tools/image-root /out target/release/funi

# Only the program, its libraries and the root certificates. To package a program that is already built:
#   tools/image-root DIR/out PROGRAM && docker build --build-context build=DIR .
FROM scratch
COPY --from=build /out/ /
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/funi"]
