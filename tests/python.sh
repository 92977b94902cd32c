# shellcheck shell=bash
# Sourced by the tests and the benchmarks that run Python programs.

# Puts the programs of the packages that this file pins on the path. Further arguments go to pip.
provide_python_packages() {
  local pins=$1 folder
  folder=${XDG_CACHE_HOME:-$HOME/.cache}/orbkeeper/python-$(fingerprint "$pins" <(python3 --version))
  if [[ ! -e $folder/complete ]]; then
    say "Fetching the packages in $pins"
    python3 -c 'import ensurepip' 2>/dev/null || require python3-venv=/usr/share/doc/python3-venv
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "${@:2}" --requirement "$pins"
    touch "$folder/complete"
  fi
  export PATH=$folder/bin:$PATH
}
