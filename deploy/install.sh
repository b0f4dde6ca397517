#!/bin/sh
# Installs, or upgrades, from the wheels beside this script. It uses no network.
set -eu
target=${1:?Usage: install.sh FOLDER, such as /opt/boneage}
wheels=$(dirname "$0")
(cd "$wheels" && sha256sum --check --quiet SHA256SUMS)

# Before anything is touched, so that a mistaken upgrade leaves the old installation working.
python=${PYTHON:-python3}
wanted=$(cat "$wheels/PYTHON")
if [ "$("$python" -V | cut -d . -f 1,2)" != "$wanted" ]; then
    echo "These wheels are for $wanted, which $python is not. Set PYTHON, or fill the folder again." >&2
    exit 2
fi

umask 022
"$python" -m venv "$target"
"$target/bin/pip" install --quiet --disable-pip-version-check --no-index --force-reinstall "$wheels"/*.whl
echo "Installed boneage $("$target/bin/boneage" --version) in $target"
