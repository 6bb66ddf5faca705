#!/bin/bash
# Installs and builds what lab.sh needs, on Debian 12, as root. It starts no service, and what
# is already there is left alone.
#
#   prepare.sh [STEP...]   only some of the steps in the last line, or `versions`
#   SUITE=unstable         the tree for `make test-latest`, which is also brought up to date
set -euo pipefail
umask 022
RIGS=$(dirname "$(readlink -f "$0")")
CHECKOUT=$(readlink -f "$RIGS/../../..")
LAB=${LAB:-/var/tmp/arcscan-lab}
SUITE=${SUITE:-trixie}
TREE=$LAB/$SUITE
PIP="$LAB/product/bin/python -m pip --quiet"
export DEBIAN_FRONTEND=noninteractive

forbid_services() { printf '#!/bin/sh\nexit 101\n' >"$1"; chmod +x "$1"; }

are_installed() { # ROOT NAME...
    [ "$(chroot "$1" dpkg-query -W -f '${db:Status-Status}\n' "${@:2}" 2>&1 | sort -u)" = installed ]
}

packages() (
    names=$(cat "$RIGS"/packages/*.txt)
    ! are_installed / $names || exit 0
    policy=/usr/sbin/policy-rc.d
    [ -e $policy ] || { forbid_services $policy; trap 'rm $policy' EXIT; }
    apt-get update -q
    apt-get install -qy --no-install-recommends $names
)

# Debian 12 has neither HTCondor nor ARC 7, and PyPI's HTCondor has no daemons.
tree() {
    [ ! -e "$TREE/.ready" ] || return 0
    local mirror
    apt-get update -q
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    rm -rf --one-file-system "$TREE"
    unshare -m debootstrap --variant=minbase "$SUITE" "$TREE" "$mirror"
    forbid_services "$TREE/usr/sbin/policy-rc.d"
    # ARC 7's package makes a host certificate, and fails if `hostname -f` does.
    echo "127.0.0.1 $(hostname)" >>"$TREE/etc/hosts"
    touch "$TREE/.ready"
}

tree_apt() {
    unshare -m sh -ec 'mount -t proc -o ro proc "$0/proc"; exec chroot "$0" apt-get "$@"' "$TREE" \
        -qy --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@"
}

tree_packages() {
    local names; names=$(cat "$RIGS/trees/trixie.txt" "$RIGS/trees/$SUITE.txt")
    [ "$SUITE" = unstable ] || ! are_installed "$TREE" $names || return 0
    # The tree shares the host's mirror, so it follows the host on how old an index may be.
    apt-config dump Acquire::Check-Valid-Until >"$TREE/etc/apt/apt.conf.d/90host"
    tree_apt update
    [ "$SUITE" != unstable ] || tree_apt dist-upgrade
    tree_apt --no-upgrade install $names
    # ARC 7 asks a public time server at every start, which a lab cannot reach.
    sed -i '/def validate_time(self):$/s/$/  # skipped\n        return/' \
        "$TREE/usr/lib/python3/dist-packages/arc/control/Validator.py"
}

# Copies of HTCondor's programs that run outside the tree, on the tree's libraries.
condor_prefix() {
    [ "$SUITE" = trixie ] && [ ! -e "$LAB/condor/.ready" ] || return 0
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
    /usr/bin/python3 -m venv "$LAB/product"
    $PIP install --force-reinstall --no-deps "$CHECKOUT"
    $PIP install "$CHECKOUT[postgresql,topology]"
    cp "$CHECKOUT/setup.cfg" "$LAB/product/setup.cfg"
}

tree_product() {
    local wheels=/opt/wheelhouse version
    [ "$SUITE" = unstable ] || ! cmp -s "$CHECKOUT/setup.cfg" "$TREE$wheels/setup.cfg" || return 0
    rm -rf "$TREE$wheels"
    $PIP wheel --no-deps -w "$TREE$wheels" "$CHECKOUT"
    version=$(chroot "$TREE" /usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])')
    $PIP download --python-version "$version" --only-binary :all: -d "$TREE$wheels" \
        pip "$(echo "$TREE$wheels"/arcscan-*.whl)[postgresql,topology]"
    env -i PATH=/usr/sbin:/usr/bin chroot "$TREE" sh -ec "cd $wheels
        python3 -m venv --clear --without-pip $LAB/product
        $LAB/product/bin/python \$(echo pip-*.whl)/pip install -q --no-index -f . 'arcscan[postgresql,topology]'"
    cp "$CHECKOUT/setup.cfg" "$TREE$wheels"
}

versions() {
    chroot "$TREE" dpkg-query -W nordugrid-arc-arex condor slurmctld oar-server python3
}

mkdir -p "$LAB"
exec 9>"$LAB/prepare.lock"; flock 9
for step in ${*:-packages tree tree_packages condor_prefix product tree_product}; do "$step"; done
