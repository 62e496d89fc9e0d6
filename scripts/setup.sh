#!/bin/sh
# Installs what is missing for the named parts, on Debian or Ubuntu, and says what that is.
#
#   containers   systemd-nspawn and mmdebstrap, from apt
#   registry     the docker-registry program from apt, without its service
#   kubernetes   kube-apiserver, kube-controller-manager, etcd and etcdctl
#   linter       golangci-lint
#   bench        the tools that the benchmark compares with, from apt
#
# Programs already on PATH are used. Others go to $tools/bin, from conda-forge
# if micromamba is installed and else from their makers' releases.
set -eu

kubernetes_version=1.34.3
etcd_version=3.5.21
linter_version=2.12.2

tools=/var/cache/rkeboot-testbed/tools
PATH=$PATH:$tools/bin:/usr/sbin:/sbin
arch=$(dpkg --print-architecture)
download=$(mktemp -d)
trap 'rm -rf "$download"' EXIT

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo --preserve-env "$@"; fi
}

have() {
	for program; do command -v "$program" >/dev/null || return 1; done
}

keep() { as_root install -D --target-directory="$tools/bin" "$@"; }

update_apt() {
	[ -n "${apt_updated-}" ] || as_root apt-get -qq update || echo "Going on with the package lists that could be read."
	apt_updated=yes
}

from_apt() {
	missing=
	for package; do
		dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
	done
	[ -n "$missing" ] || return 0
	echo "Installing from apt:$missing"
	update_apt
	# shellcheck disable=SC2086 # a list of names
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends $missing >/dev/null
}

# from_conda PACKAGES PROGRAM...
from_conda() {
	echo "Installing in $tools/bin from conda-forge: $1"
	# shellcheck disable=SC2086 # a list of names
	micromamba create --quiet --yes --prefix "$download/conda" --override-channels --channel conda-forge $1
	shift
	for program; do keep "$download/conda/bin/$program"; done
	rm -rf "$download/conda"
}

# from_maker URL SUMS-URL leaves the verified file in $download.
from_maker() {
	from_apt curl ca-certificates
	echo "Installing in $tools/bin: $1"
	name=${1##*/}
	curl -fsSL --retry 3 --output "$download/$name" "$1"
	curl -fsSL --retry 3 "$2" | awk -v name="$name" 'NF == 1 || $2 == name { print $1 "  " name }' |
		(cd "$download" && sha256sum --check --quiet)
}

containers() {
	from_apt systemd-container mmdebstrap debian-archive-keyring util-linux mount
}

registry() {
	have docker-registry && return
	echo "Installing in $tools/bin from apt: docker-registry"
	update_apt
	(cd "$download" && apt-get -qq download docker-registry && dpkg-deb --extract docker-registry_*.deb registry)
	keep "$download/registry/usr/bin/docker-registry"
}

kubernetes() {
	have kube-apiserver kube-controller-manager etcd etcdctl && return
	if have micromamba; then
		from_conda "kubernetes-server=$kubernetes_version etcd" kube-apiserver kube-controller-manager etcd etcdctl
		return
	fi
	for program in kube-apiserver kube-controller-manager; do
		url=https://dl.k8s.io/release/v$kubernetes_version/bin/linux/$arch/$program
		from_maker "$url" "$url.sha256"
		keep "$download/$program"
	done
	url=https://github.com/etcd-io/etcd/releases/download/v$etcd_version
	from_maker "$url/etcd-v$etcd_version-linux-$arch.tar.gz" "$url/SHA256SUMS"
	tar -C "$download" --strip-components=1 -xzf "$download/$name"
	keep "$download/etcd" "$download/etcdctl"
}

linter() {
	have golangci-lint && return
	if have micromamba; then
		from_conda "golangci-lint=$linter_version" golangci-lint
		return
	fi
	url=https://github.com/golangci/golangci-lint/releases/download/v$linter_version/golangci-lint-$linter_version
	from_maker "$url-linux-$arch.tar.gz" "$url-checksums.txt"
	tar -C "$download" --strip-components=1 -xzf "$download/$name"
	keep "$download/golangci-lint"
}

bench() {
	from_apt curl openssl xz-utils zstd
}

for part; do
	case $part in
	containers | registry | kubernetes | linter | bench) "$part" ;;
	*) echo "$0: no such part: $part" >&2 && exit 2 ;;
	esac
done
