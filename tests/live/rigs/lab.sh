#!/bin/bash
# A throw-away Compute Element: a real A-REX and a real batch system, in private network
# (loopback only), mount, pid, ipc and uts namespaces. Run prepare.sh first.
#
#   lab.sh up              start it, and wait until it is usable
#   lab.sh run CMD...      run CMD inside, as root
#   lab.sh as USER CMD...  as grid01, to whom jobs are mapped, or as alice, who holds a proxy
#   lab.sh call NAME...    call a function inside: arex_start, arex_stop, or one of the system's
#   lab.sh down            stop everything; the files stay until the next `up`
#
#   SYSTEM=condor   which file of systems/ to use
#   ARC=6           the host's ARC; 7 is the tree's; none starts no A-REX
#   IN_TREE=yes     the batch system and every command are the tree's too, as with ARC=7
#   SUITE=trixie    which tree: Debian 13, or unstable
#   NAME=x          to run several side by side
#   SCANNER=stock   leave ARC's scanner in place
#   LRMS_EXTRA, AREX_EXTRA, JURA_EXTRA   more lines for those blocks of arc.conf
#   QUEUE_EXTRA     and for [queue:grid]
#
# $LAB/state-$NAME is /srv inside, where /etc is private too. A system's file sets LRMS (the
# lines of [lrms]), QUEUES and SYSTEM_ENV, and defines system_start, which runs inside.
set -euo pipefail
umask 022
SELF=$(readlink -f "$0")
RIGS=$(dirname "$SELF")
CHECKOUT=$(readlink -f "$RIGS/../../..")
export SYSTEM=${SYSTEM:-condor} ARC=${ARC:-6} LAB=${LAB:-/var/tmp/arcscan-lab}
export NAME=${NAME:-$SYSTEM-$ARC}
TREE=$LAB/${SUITE:-trixie} STATE=$LAB/state-$NAME PRODUCT=$LAB/product HOST=ce.lab.test
if [ "$ARC" = 7 ]; then IN_TREE=yes; else IN_TREE=${IN_TREE:-}; fi
# A system's functions run in A-REX's root, so they need not know which that is.
[ "${1:-}" != _call ] || [ -z "$IN_TREE" ] || TREE=/
ROOT=${IN_TREE:+${TREE%/}}
SYSTEM_ENV=() NEWLINE=$'\n'
. "$RIGS/systems/$SYSTEM.sh"
ENV=(env -i -C /srv HOME=/root LANG=C.UTF-8 PATH="/srv/bin:$PRODUCT/bin:/usr/sbin:/usr/bin" "${SYSTEM_ENV[@]}")

die() { echo "lab.sh: $*" >&2; exit 1; }
await() { # SECONDS CMD...
    local until=$((SECONDS + $1)); shift
    until "$@" &>/dev/null; do ((SECONDS < until)) || die "timed out: $*"; sleep .2; done
}
# The outside pid of the lab's init. Its start time guards against a reused pid.
holder() {
    local pid born
    read -r pid born 2>/dev/null <"$STATE/holder" || return
    [ "$(awk '$3 != "Z" {print $22}' "/proc/$pid/stat" 2>/dev/null)" = "$born" ] && echo "$pid"
}
enter() { local pid; pid=$(holder) || die "$NAME is not up"; exec nsenter -t "$pid" -m -n -p -u -i "$@"; }
# For functions that run inside: a command with the site's environment.
site() { "${ENV[@]}" "$@"; }
become() {
    BECOME=(setpriv --reuid "$1" --regid "$1" --init-groups env -C "/srv/$1" HOME="/srv/$1" PWD="/srv/$1"
        USER="$1" X509_USER_PROXY="/srv/$1/proxy" X509_USER_CERT="/srv/$1/cert.pem" X509_USER_KEY="/srv/$1/key.pem")
}

certificates() (
    cd "$STATE/pki"; mkdir certificates
    new="openssl req -x509 -newkey rsa:2048 -nodes -days 30"
    leaf="-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext keyUsage=digitalSignature,keyEncipherment"
    $new -subj /O=Lab/CN=CA -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign,cRLSign
    $new $leaf -subj /O=Lab/CN=$HOST -addext subjectAltName=DNS:$HOST -keyout hostkey.pem -out hostcert.pem
    $new $leaf -subj /O=Lab/CN=alice -keyout ../alice/key.pem -out ../alice/cert.pem
    # Without this file the web service spends minutes making its own.
    openssl genpkey -genparam -algorithm DH -pkeyopt group:ffdhe2048 -out ../control/dhparam.pem
    chmod 400 hostkey.pem ../alice/key.pem
    cp ca.pem "certificates/$(openssl x509 -hash -noout -in ca.pem).0"
)

files() {
    rm -rf --one-file-system "$STATE"
    mkdir -p "$STATE"/{control/{accepting,processing,finished,restarting},session,bin,pki,alice,grid01,log,varlog,tmp,spool,state}
    cd "$STATE"
    [ "$ARC" = none ] || certificates 2>log/pki.log
    ln -s /srv/log varlog/arc
    chown 7001:7001 grid01; chown -R 7002:7002 alice; chmod 1777 tmp
    cp -a "$ROOT/usr/share/arc" share
    local scanner=scan-$(sed -n 's/^lrms *= *\([^ ]*\).*/\1/p' <<<"$LRMS")-job
    scanner=${scanner/slurm/SLURM} # as A-REX spells it
    if [ "${SCANNER:-}" != stock ]; then
        # The stock one sources its neighbours, so it stays beside them.
        [ ! -e "share/$scanner" ] || mv "share/$scanner" "share/$scanner.stock"
        ln -s "$PRODUCT/bin/$scanner" "share/$scanner"
    fi
    cat >arc.conf <<END
[common]
hostname = $HOST
x509_host_cert = /etc/grid-security/hostcert.pem
x509_host_key = /etc/grid-security/hostkey.pem
[authgroup:lab]
subject = /O=Lab/CN=alice
[mapping]
map_to_user = lab grid01:grid01
[lrms]
$LRMS
defaultmemory = 200
${LRMS_EXTRA:-}
[arex]
controldir = /srv/control
sessiondir = /srv/session
tmpdir = /srv/tmp
loglevel = 4
${AREX_EXTRA:-}
[arex/ws]
[arex/ws/jobs]
allowaccess = lab
[arex/jura]
${JURA_EXTRA:-}
[infosys]
[infosys/glue2]
[infosys/cluster]
${QUEUES/"[queue:grid]"/"[queue:grid]${QUEUE_EXTRA:+$NEWLINE$QUEUE_EXTRA}"}
END
}

private_root() { # ROOT
    local layer path package
    for path in /etc /var/lib/dpkg; do # `arcscan install` adds diversions
        layer=$STATE/${path##*/}${1:+-tree}
        mkdir -p "$layer"/{upper,work}
        mount -t overlay overlay -o "lowerdir=$1$path,upperdir=$layer/upper,workdir=$layer/work" "$1$path"
    done
    mount -t tmpfs -o mode=755 run "$1/run"
    mount --bind "$STATE" "$1/srv"
    sed -i '/^condor:/d' "$1"/etc/{passwd,group}
    # With an x and no shadow entry, a new PAM refuses the su by which Slurm reads an environment.
    printf '%s\n' 'condor:*:7000:7000::/:/bin/false' 'grid01:*:7001:7001::/srv/grid01:/bin/bash' \
        'alice:*:7002:7002::/srv/alice:/bin/bash' >>"$1/etc/passwd"
    printf '%s\n' condor:x:7000: grid01:x:7001: alice:x:7002: >>"$1/etc/group"
    rm -f "$1/etc/hosts"
    echo "127.0.0.1 $HOST ${HOST%%.*} localhost" >"$1/etc/hosts"
    printf '%s: files\n' passwd group shadow hosts services protocols >"$1/etc/nsswitch.conf"
    for package in scanner backends; do
        mount --bind "$CHECKOUT/$package" "$(echo "$1$PRODUCT"/lib/python3*/site-packages)/$package"
    done
}

# Pid 1 of the lab. When it dies, the kernel ends every other process in there.
init() {
    local pair path
    hostname $HOST; ip link set lo up
    # Slurm makes / private to read a user's environment, which only a mount point allows.
    mount --bind "$TREE" "$TREE"
    private_root "$TREE"; private_root ""
    mount -t proc proc "$TREE/proc"; mount --rbind /dev "$TREE/dev"
    [ -z "$IN_TREE" ] || for path in /sys /tmp "$CHECKOUT"; do mkdir -p "$TREE$path"; mount --rbind "$path" "$TREE$path"; done
    for pair in pki:etc/grid-security share:usr/share/arc varlog:var/log spool:var/spool/arc state:var/lib/arcscan; do
        mkdir -p "$ROOT/${pair#*:}"; mount --bind "$STATE/${pair%:*}" "$ROOT/${pair#*:}"
    done
    ln -sf /srv/arc.conf "$ROOT/etc/arc.conf"
    rm -rf "$ROOT/etc/arc.conf.d" # the package names its own host certificate there
    [ ! -e /usr/sbin/ntpdate ] || mount --bind /bin/true /usr/sbin/ntpdate # ARC 6's time check
    touch "$STATE/mounted"
    while :; do sleep 3600 & wait || :; done # waiting also collects the orphans
}

arex_start() { site /usr/share/arc/arc-arex-start; await 60 test -p /srv/control/gm.fifo; }
arex_stop() {
    local pid; pid=$(cat "/run/arched-arex.pid") && kill "$pid" || return 0
    await 60 test ! -e "/proc/$pid"
}
start() {
    system_start
    [ "$ARC" != none ] || return 0
    arex_start
    site /usr/share/arc/arc-arex-ws-start
    become alice; site "${BECOME[@]}" arcproxy
    await 60 bash -c ": </dev/tcp/$HOST/443"
}

up() {
    down; files
    trap down EXIT
    setsid unshare -m -n -p -u -i -f --mount-proc "$SELF" _init </dev/null &>"$STATE/log/init.log" &
    local outer=$! pid
    await 20 test -e "$STATE/mounted"
    pid=$(pgrep -P $outer); echo "$pid $(awk '{print $22}' "/proc/$pid/stat")" >"$STATE/holder"
    "$SELF" call start
    trap - EXIT
}
down() {
    local pid; pid=$(holder) || return 0
    kill -KILL "$pid"; await 30 eval '! holder'
}

verb=${1:-}; shift || :
case $verb in
up | down) "$verb" ;;
run) enter chroot "$ROOT/" "${ENV[@]}" "$@" ;;
as) become "$1"; shift; enter chroot "$ROOT/" "${ENV[@]}" "${BECOME[@]}" "$@" ;;
# Daemons keep what they inherit, so the output goes to a file and not to the caller's pipe.
call) (enter chroot "$ROOT/" "$SELF" _call "$@") </dev/null &>>"$STATE/log/calls.log" || die "$(tail -20 "$STATE/log/calls.log")" ;;
_call) cd /; "$@" ;;
_init) [ $$ = 1 ] && init ;;
*) sed -n '2,/^set /s/^# \?//p' "$SELF"; exit 2 ;;
esac
