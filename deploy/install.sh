#!/bin/sh
# Installs, or upgrades, from the wheels beside this script. It uses no network.
set -eu
target=${1:?Usage: install.sh FOLDER, such as /opt/boneage}
wheels=$(dirname "$0")
(cd "$wheels" && sha256sum --check --quiet SHA256SUMS)

umask 022
"${PYTHON:-python3}" -m venv "$target"
"$target/bin/pip" install --quiet --disable-pip-version-check --no-index --force-reinstall "$wheels"/*.whl
echo "Installed boneage $("$target/bin/boneage" --version) in $target"
