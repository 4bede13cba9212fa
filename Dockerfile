# One controller's image, for builders that need a Dockerfile. See docs/images.md.
FROM rust:1.95.0-bookworm AS build
WORKDIR /src
COPY . .
ARG CONTROLLER
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target,sharing=locked \
    cargo xtask image "$CONTROLLER" && cp target/*-linux-gnu/release/"$CONTROLLER" /controller

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /controller /src/LICENSE /src/xtask/src/image/NOTICE /
USER 65532:65532
ENTRYPOINT ["/controller"]
