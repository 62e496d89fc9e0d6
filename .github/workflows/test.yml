name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make lint test

  dist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the version comes from tags
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make dist
      - name: Build again, in another place and from an empty cache
        run: |
          git clone . "$RUNNER_TEMP/again"
          GOCACHE=$RUNNER_TEMP/cache make -C "$RUNNER_TEMP/again" dist
          diff dist/SHA256SUMS "$RUNNER_TEMP/again/dist/SHA256SUMS"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  real-releases:
    if: github.event_name != 'pull_request' # it downloads gigabytes
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      RKEBOOT_TEST_RELEASES: /mnt/releases
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Download the releases that the test bed names
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sudo install -d -o "$USER" "$RKEBOOT_TEST_RELEASES"
          grep -oE 'v1\.[0-9.]+\+(rke2r|k3s)[0-9]+' test/bed/release.go | sort -u | while read -r version; do
            case $version in
              *k3s*) repo=k3s-io/k3s assets=(k3s k3s-airgap-images-amd64.tar.zst k3s-images.txt) ;;
              *) repo=rancher/rke2 assets=(rke2.linux-amd64.tar.gz rke2-images{,-core,-canal,-cilium}.linux-amd64.{tar.zst,txt}) ;;
            esac
            gh release download "$version" --repo "$repo" --dir "$RKEBOOT_TEST_RELEASES/$version" \
              --pattern=sha256sum-amd64.txt "${assets[@]/#/--pattern=}"
          done
      - name: Load the modules that a container cannot
        run: sudo modprobe -a overlay br_netfilter nf_conntrack iptable_nat iptable_filter vxlan
      - name: Run the tests that need none of the stand-in's scripted faults
        run: make test-e2e RUN='Boot|Download|FlippedByte|Rerun|ConfigurationReaches|JoinConfig|LateServer|InstallAndPackage'
