#!/bin/bash
# Installs and builds what lab.sh needs, on Debian 12, as root. It starts no service, and what
# is already there is left alone.
set -euo pipefail
umask 022
RIGS=$(dirname "$(readlink -f "$0")")
CHECKOUT=$(readlink -f "$RIGS/../../..")
LAB=${LAB:-/var/tmp/arcscan-lab}
TREE=$LAB/trixie
export DEBIAN_FRONTEND=noninteractive

forbid_services() { printf '#!/bin/sh\nexit 101\n' >"$1"; chmod +x "$1"; }

packages() (
    names=$(cat "$RIGS"/packages/*.txt)
    [ "$(dpkg-query -W -f '${db:Status-Status}\n' $names 2>&1 | sort -u)" != installed ] || exit 0
    policy=/usr/sbin/policy-rc.d
    [ -e $policy ] || { forbid_services $policy; trap 'rm $policy' EXIT; }
    apt-get update -q
    apt-get install -qy --no-install-recommends $names
)

# Debian 12 has neither HTCondor nor ARC 7, and PyPI's HTCondor has no daemons.
debian_13_tree() {
    [ ! -e "$TREE/.ready" ] || return 0
    local mirror
    apt-get update -q
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    rm -rf --one-file-system "$TREE"
    unshare -m debootstrap --variant=minbase trixie "$TREE" "$mirror"
    forbid_services "$TREE/usr/sbin/policy-rc.d"
    # ARC 7's package makes a host certificate, and fails if `hostname -f` does.
    echo "127.0.0.1 $(hostname)" >>"$TREE/etc/hosts"
    unshare -m sh -ec 'mount -t proc -o ro proc "$0/proc"
        chroot "$0" apt-get update -q
        chroot "$0" apt-get -qy --no-install-recommends -o Dpkg::Options::=--force-unsafe-io install \
            condor nordugrid-arc-arex nordugrid-arc-client nordugrid-arc-arcctl time procps' "$TREE"
    # ARC 7 asks a public time server at every start, which a lab cannot reach.
    sed -i '/def validate_time(self):/a\        return' "$TREE/usr/lib/python3/dist-packages/arc/control/Validator.py"
    touch "$TREE/.ready"
}

# Copies of HTCondor's programs that run outside the tree, on the tree's libraries.
condor_prefix() {
    [ ! -e "$LAB/condor/.ready" ] || return 0
    local lib=$TREE/usr/lib/$(uname -m)-linux-gnu program copy
    mkdir -p "$LAB"/condor/{bin,sbin}
    for program in "$TREE"/usr/{bin,sbin}/condor_*; do
        [ "$(head -c 4 "$program" | tr -d '\177\0')" = ELF ] || continue
        copy=$LAB/condor/${program#"$TREE/usr/"}
        cp -L "$program" "$copy"
        # RPATH, unlike RUNPATH, also covers the libraries' own dependencies.
        patchelf --force-rpath --set-rpath "$lib:$TREE/usr/lib" "$copy"
        patchelf --set-interpreter "$(echo "$lib"/ld-linux*)" "$copy"
    done
    touch "$LAB/condor/.ready"
}

# arcscan as a site installs it, once for each root. A lab mounts the checkout's source over it.
product() {
    ! cmp -s "$CHECKOUT/setup.cfg" "$LAB/product/setup.cfg" || return 0
    local pip="$LAB/product/bin/python -m pip --quiet" wheels=/opt/wheelhouse version
    /usr/bin/python3 -m venv "$LAB/product"
    rm -rf "$TREE$wheels"
    $pip wheel --no-deps -w "$TREE$wheels" "$CHECKOUT"
    local wheel=$(echo "$TREE$wheels"/arcscan-*.whl)
    $pip install --force-reinstall --no-deps "$wheel"
    $pip install "$wheel[postgresql,topology]"
    version=$(chroot "$TREE" /usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    $pip download --python-version "$version" --only-binary :all: -d "$TREE$wheels" pip "$wheel"
    env -i PATH=/usr/sbin:/usr/bin chroot "$TREE" sh -ec "cd $wheels
        python3 -m venv --without-pip $LAB/product
        $LAB/product/bin/python \$(echo pip-*.whl)/pip install -q --force-reinstall --no-index -f . arcscan"
    cp "$CHECKOUT/setup.cfg" "$LAB/product/setup.cfg"
}

mkdir -p "$LAB"
exec 9>"$LAB/prepare.lock"; flock 9
packages; debian_13_tree; condor_prefix; product
