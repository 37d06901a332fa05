#!/bin/sh
# Installs the programs that the tests drive, or those that are named, where they are missing.
set -eu

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=$PATH:$tools/bin:/usr/sbin
sudo=$([ "$(id -u)" = 0 ] || echo sudo)

has() { command -v "$1" >/dev/null; }

need() { # command, then its package for apt, dnf and Homebrew
    has "$1" && return
    if has apt-get; then
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$2"
    elif has dnf; then
        $sudo dnf install -y "$3"
    elif has brew; then
        brew install "$4"
    else
        echo "Install $1 and put it on PATH: there is no apt-get, dnf or brew here." >&2
        exit 1
    fi
}

# Installing Debian's package would also start a server, so it is only unpacked, into .tools.
unpack_prometheus() (
    $sudo apt-get update -qq
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    chmod 755 "$scratch" && cd "$scratch"
    # Newer releases have promtool in a package of its own.
    apt-get download -qq $(apt-cache search --names-only '^prom(etheus|tool)$' | cut -d' ' -f1)
    for package in *.deb; do dpkg-deb --extract "$package" .; done
    mkdir -p "$tools/bin"
    cp usr/bin/prometheus usr/bin/promtool "$tools/bin"
)

# The S3 server comes from conda-forge, into .tools.
install_minio() {
    if has micromamba; then
        micromamba create --quiet --yes --prefix "$tools/minio" --channel conda-forge minio-server
        mkdir -p "$tools/bin"
        ln -sf ../minio/bin/minio "$tools/bin/minio"
    elif has brew; then
        brew install minio
    else
        echo "Install micromamba, or put minio on PATH: the tests of S3 start it." >&2
        exit 1
    fi
}

[ $# -gt 0 ] || set -- redis-server chromium java curl prometheus minio
for program; do
    case $program in
    redis-server) need redis-server redis-server redis redis ;;
    java) need javac default-jdk-headless java-21-openjdk-devel openjdk@21 ;; # A test runs a source file.
    prometheus)
        if has prometheus && has promtool; then continue; fi
        if has apt-get; then unpack_prometheus; else need promtool - golang-github-prometheus prometheus; fi
        ;;
    minio) has minio || install_minio ;;
    *) need "$program" "$program" "$program" "$program" ;;
    esac
done
