#!/bin/sh
# Installs the programs that the tests drive, with the system's package manager, where they are missing.
set -eu

sudo=$([ "$(id -u)" = 0 ] || echo sudo)

need() { # command, then its package for apt, dnf and Homebrew
    command -v "$1" >/dev/null && return
    if command -v apt-get >/dev/null; then
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$2"
    elif command -v dnf >/dev/null; then
        $sudo dnf install -y "$3"
    elif command -v brew >/dev/null; then
        brew install "$4"
    else
        echo "Install $1 and put it on PATH: there is no apt-get, dnf or brew here." >&2
        exit 1
    fi
}

need redis-server redis-server redis redis
need chromium chromium chromium chromium
need java default-jre-headless java-21-openjdk-headless openjdk@21
