# `make dist` sets the variables.
name: rkeboot
arch: ${ARCH}
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: admin
maintainer: The rkeboot project
license: Apache-2.0
description: |-
  Boot an RKE2 or K3s node from one YAML file
  rkeboot reads its file from user-data, checks the host, installs a verified
  release and waits for the node. It suits VM images and air-gapped sites.
rpm:
  buildhost: localhost # the real name would differ between two builds

contents:
  - {src: "${PROGRAM}", dst: /usr/bin/rkeboot, expand: true, file_info: {mode: 0755}}
  - {src: "${SHARE}/rkeboot.1.gz", dst: /usr/share/man/man1/rkeboot.1.gz, expand: true, file_info: &text {mode: 0644}}
  - {src: "${SHARE}/rkeboot.bash", dst: /usr/share/bash-completion/completions/rkeboot, expand: true, file_info: *text}
  - {src: "${SHARE}/rkeboot.fish", dst: /usr/share/fish/vendor_completions.d/rkeboot.fish, expand: true, file_info: *text}
  - {src: "${SHARE}/rkeboot.zsh", dst: /usr/share/zsh/vendor-completions/_rkeboot, expand: true, file_info: *text, packager: deb}
  - {src: "${SHARE}/rkeboot.zsh", dst: /usr/share/zsh/site-functions/_rkeboot, expand: true, file_info: *text, packager: rpm}
  - {src: LICENSE, dst: /usr/share/doc/rkeboot/copyright, file_info: *text, packager: deb}
  - {src: LICENSE, dst: /usr/share/licenses/rkeboot/LICENSE, type: license, file_info: *text, packager: rpm}

scripts:
  postinstall: packaging/postinstall.sh
  postremove: packaging/postremove.sh
