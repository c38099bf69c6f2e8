# Sourced after `install_with`. Puts what pip cannot install for the tests into .venv, and names it in CT_TEST_*.

python36=$PWD/.venv/python3.6
conda=$(type -P micromamba mamba conda | head -1; true)
if [ -z "${CT_TEST_PYTHON36:-}" ] && [ -n "$conda" ]; then
    if "$python36/bin/python" -c 'import pytest' 2>/dev/null || {
        echo "Installing Python 3.6, the oldest that hosts may have, into .venv" >&2
        "$conda" create --quiet --yes --prefix "$python36" --override-channels --channel conda-forge python=3.6 pip >/dev/null &&
            "$python36/bin/python" -m pip install --quiet pytest==7.0.1
    }; then
        export CT_TEST_PYTHON36=$python36/bin/python
    fi
fi

cuda=$PWD/.venv/cuda
if [ -z "${CT_TEST_CUDA_GDB:-}" ] && [ -n "${conda:-}" ]; then
    [ -x "$cuda/bin/cuda-gdb" ] ||
        "$conda" create --quiet --yes --prefix "$cuda" --override-channels --channel conda-forge cuda-gdb cuda-cuobjdump >/dev/null || true
    [ ! -x "$cuda/bin/cuda-gdb" ] || export CT_TEST_CUDA_GDB=$cuda/bin/cuda-gdb
fi

apptainer=$PWD/.venv/apptainer
if [ -z "${CT_TEST_APPTAINER:-}" ] && [ -n "${conda:-}" ]; then
    [ -x "$apptainer/bin/apptainer" ] ||
        "$conda" create --quiet --yes --prefix "$apptainer" --override-channels --channel conda-forge apptainer >/dev/null || true
    [ ! -x "$apptainer/bin/apptainer" ] || export CT_TEST_APPTAINER=$apptainer/bin/apptainer
fi

# PyCharm's debugger runs from its source archive. Installing it would compile C for a minute.
pydevd=$PWD/.venv/pydevd_pycharm-263.7307.50.tar.gz
if [ -z "${CT_TEST_PYDEVD:-}" ] && { [ -f "$pydevd" ] || python -m pip download --quiet --no-deps --dest .venv pydevd-pycharm==263.7307.50; }; then
    export CT_TEST_PYDEVD=$pydevd
fi
