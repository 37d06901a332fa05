#!/bin/sh
# The slow checks before a release: the image's steps, the installed packages, and the manifests.
# Arguments go to pytest, such as `-k wheel`. docs/deployment.md says what is needed.
set -eu
cd "$(dirname "$0")/.."
checks=tests/deploy/release

scripts/install-test-programs.sh redis-server debootstrap
if [ ! -x .tools/conda/bin/kube-apiserver ]; then
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba: Compose and the Kubernetes API server come from conda-forge." >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$PWD/.tools/conda" --channel conda-forge \
        docker-compose etcd kubernetes-client kubernetes-server
fi

sudo=$([ "$(id -u)" = 0 ] || echo sudo --preserve-env)
status=0
# pytest exits with 5 when -k leaves it nothing to run.
.venv/bin/pytest $checks/check_manifests.py $checks/check_packages.py "$@" || [ $? = 5 ] || status=1
$sudo .venv/bin/python -B -m pytest -p no:cacheprovider $checks/check_image.py "$@" || [ $? = 5 ] || status=1
exit $status
