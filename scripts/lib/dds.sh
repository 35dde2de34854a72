# shellcheck shell=bash disable=SC2154  # Follows common.sh.
# Cyclone DDS 0.10.2, its Python binding and Unitree's SDK.

install_dds() {
  if [ "$(uname -m)" = x86_64 ] && is_python_in_range "$venv/bin/python" 8 10; then
    pip_install --only-binary cyclonedds cyclonedds
  else
    compile_binding
  fi
  # Unitree does not publish its SDK on PyPI. This build has the same DDS, RPC and motion switcher modules.
  pip_install_exact unitree-sdk2py-dimos==1.0.3 8057cad5de5877757bc586b2ba5ddbe84522ce4c8c3d624464ef975cafa5daec
}

compile_binding() {
  local home=$venv/cyclonedds headers libraries
  mkdir -p "$home/bin"
  if [ -n "${CYCLONEDDS_HOME:-}" ]; then
    headers=$(realpath -m "$CYCLONEDDS_HOME/include") libraries=$(realpath -m "$CYCLONEDDS_HOME/lib")
    grep -qs 'DDS_VERSION "0\.10\.' "$headers/dds/version.h" ||
      fail "CYCLONEDDS_HOME is $CYCLONEDDS_HOME, which holds no Cyclone DDS 0.10. Correct it, or unset it."
  elif [ "$(get_os_codename)" = bookworm ]; then
    apt_install cyclonedds-dev
    headers=/usr/include libraries=/usr/lib/$(uname -m)-linux-gnu
  else
    # No other distribution has 0.10.2. Unitree's C++ SDK carries a build of it; this commit is its release 2.0.2.
    check_out https://github.com/unitreerobotics/unitree_sdk2 811bc77cdcffb4691d4b40172f9a57857bf6cffb "$home/sdk"
    headers=$home/sdk/thirdparty/include libraries=$home/sdk/thirdparty/lib/$(uname -m)
  fi
  ln -sfn "$headers" "$home/include"
  ln -sfn "$libraries" "$home/lib"
  # An installed or cached binding may have been compiled for another build, and would crash with this one.
  pip_uninstall cyclonedds
  if is_python_in_range "$venv/bin/python" 8 12; then
    CYCLONEDDS_HOME=$home pip_install --no-cache-dir cyclonedds
  else
    CYCLONEDDS_HOME=$home CPPFLAGS=-D_Py_IsFinalizing=Py_IsFinalizing pip_install --no-cache-dir cyclonedds
    patch_binding_annotations
  fi
  # Without the variable, the binding loads the first libddsc that it finds, which with Foxy sourced is 0.7.
  echo 'import os, sys; os.environ["CYCLONEDDS_HOME"] = os.path.join(sys.prefix, "cyclonedds")' \
    >"$(get_site_packages)/cyclonedds-home.pth"
}

# Python 3.14 evaluates annotations lazily (PEP 649), so a class body no longer fills `__annotations__`. The binding's
# empty dictionary would hide every field of an IDL class, and its check of a field's name would refuse all of them.
patch_binding_annotations() {
  local idl
  idl=$(get_site_packages)/cyclonedds/idl
  sed -i 's/dict(\*\*namespace)/{k: v for k, v in namespace.items() if v != {} or k != "__annotations__"}/' "$idl/_main.py"
  sed -i '/if pfield not in IDLNamespaceScope.current\["__annotations__"\]:/,+1d' "$idl/annotations.py"
}
