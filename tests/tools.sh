# shellcheck shell=bash
# Sourced by run.sh: provides the outside programs that the plugin, secret, signature, shell, bus, backup and cloud tests run.

source tests/python.sh

require age=age dbus-daemon=dbus-daemon fish=fish gpg=gpg gpg-agent=gpg-agent gpgv=gpgv python3=python3 tcsh=tcsh zsh=zsh

# Debian has no helm, no kustomize and no S3 server.
provide_from_conda() {
  local packages=(kubernetes-helm=4.2.0 kustomize=5.8.1 seaweedfs=4.18) folder
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/orbkeeper/tools-$(fingerprint - <<<"${packages[*]}")
  if [[ ! -e $folder/complete ]]; then
    say "Fetching ${packages[*]}"
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "${packages[@]}" >/dev/null
    touch "$folder/complete"
  fi
  export PATH=$folder/bin:$PATH
}

provide_from_conda
# The vendors' Python SDKs, which the clouds' requests are compared with, and Python's checkers.
provide_python_packages tests/clouds/sdk/requirements.txt --no-compile
