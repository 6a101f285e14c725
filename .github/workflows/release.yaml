# A tag such as v0.1.0 publishes the image and the chart, and drafts a release of the other files.
# A run by hand builds the same files and publishes nothing.
name: Release
on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the crate's version
        if: github.ref_type == 'tag'
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Build with the image's compiler and C library
        run: |
          docker run --rm --user "$(id -u):$(id -g)" --volume "$PWD:/source" --workdir /source \
            rust:1.95-bookworm deploy/package binary manual archive deb rootfs plugin
      - name: Make the image
        run: |
          sudo apt-get update
          sudo apt-get install --yes buildah libcap2-bin
          sudo deploy/package image
      - name: Try the binary, the package and the image
        env:
          ARCH: ${{ matrix.arch }}
        run: |
          tests/chart/smoke "$PWD/target/dist/$ARCH/evictcast"
          sudo dpkg --install target/dist/*.deb
          curl --fail --retry 10 --retry-all-errors http://127.0.0.1:10147/readyz
          image=$(sudo cat target/dist/*-image-*.tar | docker load | sed -n 's/^Loaded image: //p')
          docker run --rm --cap-drop ALL --cap-add DAC_READ_SEARCH --volume /:/host:ro \
            --entrypoint /evictcast-pod "$image" read status --host-root /host
          docker run --rm --cap-drop ALL --cap-add DAC_READ_SEARCH --entrypoint /evictcast-pod "$image" read agent --help
      - name: Package the chart
        if: matrix.arch == 'amd64'
        run: IMAGE=ghcr.io/${GITHUB_REPOSITORY,,} deploy/package chart
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: target/dist/evictcast[-_]*
          if-no-files-found: error

  macos:
    strategy:
      matrix:
        include:
          - {arch: amd64, target: x86_64-apple-darwin}
          - {arch: arm64, target: aarch64-apple-darwin}
    runs-on: macos-15
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          cargo +1.95 build --locked --package evictcast --profile dist --target "$TARGET"
      - name: Try the binary
        if: matrix.arch == 'arm64'
        run: target/"$TARGET"/dist/evictcast simulate scenarios/*.yaml
      - uses: actions/upload-artifact@v4
        with:
          name: darwin-${{ matrix.arch }}
          path: target/${{ matrix.target }}/dist/evictcast
          if-no-files-found: error

  krew:
    needs: [build, macos]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: target/dist
      - name: Pack the plugin for macOS, and fill in the krew manifest
        env:
          RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
        run: |
          mv target/dist/{amd64,arm64}/*-plugin-* target/dist
          rustup toolchain install 1.95 --profile minimal
          for arch in amd64 arm64; do RUSTUP_TOOLCHAIN=1.95 OS=darwin ARCH=$arch deploy/package plugin; done
          deploy/package krew
      - uses: actions/upload-artifact@v4
        with:
          name: krew
          path: |
            target/dist/evictcast-*-plugin-darwin-*
            target/dist/evictcast-krew.yaml
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: krew
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      packages: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: "{amd64,arm64}"
          merge-multiple: true
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Push the image, for both architectures under one tag
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$version
          for arch in amd64 arm64; do
            docker load --input "evictcast-$version-image-$arch.tar"
            docker tag "evictcast:$version" "$image-$arch"
            docker push "$image-$arch"
          done
          docker manifest create "$image" "$image-amd64" "$image-arm64"
          docker manifest push "$image"
      # It goes last, so that no chart names an image that is not there.
      - name: Push the chart
        run: helm push "evictcast-${GITHUB_REF_NAME#v}.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"

  draft:
    if: github.event_name == 'push'
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: "{amd64,arm64,krew}"
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum evictcast* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes evictcast* SHA256SUMS
