#!/bin/sh
# The slow checks before a release: the manifests, the installed packages, the lowest versions and the image.
# Arguments go to pytest, such as `-k wheel`. docs/development.md says what is needed.
set -eu
cd "$(dirname "$0")/.."
checks=tests/deploy/release
newest_python=3.15
export OPENBLAS_NUM_THREADS=1

from_conda_forge() { # a folder in .tools, then its packages
    folder=$PWD/.tools/$1
    shift
    [ -d "$folder/bin" ] && return
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba: these come from conda-forge: $*" >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$@"
}

scripts/install-test-programs.sh
scripts/install-test-programs.sh debootstrap
from_conda_forge conda docker-compose etcd kubernetes-client kubernetes-server
from_conda_forge "python-$newest_python" "python=$newest_python"
ln -sfn "python-$newest_python" .tools/newest-python

sudo=$([ "$(id -u)" = 0 ] || echo sudo --preserve-env)
status=0
# pytest exits with 5 when -k leaves it nothing to run.
.venv/bin/pytest $checks/check_manifests.py $checks/check_packages.py $checks/check_lowest_versions.py "$@" ||
    [ $? = 5 ] || status=1
$sudo .venv/bin/python -B -m pytest -p no:cacheprovider $checks/check_image.py "$@" || [ $? = 5 ] || status=1
exit $status
