# Needs BuildKit or buildah. Docker's legacy builder drops the capabilities of /evictcast-pod.
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends libcap2-bin
WORKDIR /source
COPY . .
RUN DIST=/dist deploy/package rootfs \
    && mv /dist/*/rootfs /rootfs \
    && setcap cap_chown,cap_dac_read_search,cap_ipc_lock=p /rootfs/evictcast-pod

# `deploy/package image` takes this stage as it stands, with the binaries that it has built.
FROM scratch
COPY --from=build /rootfs/ /
LABEL org.opencontainers.image.title=evictcast org.opencontainers.image.licenses=Apache-2.0
USER 65534:65534
EXPOSE 10147
ENTRYPOINT ["/evictcast"]
