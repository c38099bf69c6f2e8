# Sourced by the other scripts. `install_with EXTRAS` puts clustertool and those extras into .venv, and on PATH.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

fail() {
    echo "$0: $*" >&2
    exit 1
}

find_python() {
    local name
    for name in python3 python3.{14,13,12,11,10}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    fail "Python 3.10 or later is needed. On Debian or Ubuntu: sudo apt install python3 python3-venv"
}

install_with() {
    local python cores=1
    if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
        python=$(find_python)
        cores=0 # All of them.
        "$python" -m venv .venv || fail "cannot make .venv. On Debian or Ubuntu: sudo apt install python3-venv"
    fi
    echo "Installing clustertool[$1] into .venv" >&2
    .venv/bin/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[$1]" ||
        fail "pip could not install what is needed. Its message is above"
    # pip would compile on one core, and the packages' own tests too. Some packages hold files that are not meant to compile.
    .venv/bin/python -W ignore -m compileall -qq -j"$cores" -x 'site-packages/.*/tests/' .venv/lib || true
    export PATH="$PWD/.venv/bin:$PATH"
}
