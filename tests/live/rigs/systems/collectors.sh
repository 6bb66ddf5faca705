# The pool of condor.sh, and beside it stand-alone collectors on ports 9701 and 9702.
. "$RIGS/systems/condor.sh"
eval "pool_$(declare -f system_start)"

system_start() {
    # Advertised ads are never refreshed, so they must not expire.
    CONDOR_EXTRA="CLASSAD_LIFETIME = 86400
SEC_CLIENT_AUTHENTICATION = OPTIONAL
${CONDOR_EXTRA:-}" pool_system_start
    collector_start 9701
    collector_start 9702
}

collector_start() { # PORT [SETTING]
    local home=/srv/collector$1
    mkdir -p "$home"/{log,lock}; chown -R condor: "$home"
    cat /srv/condor/config - >"$home/config" <<END
LOCAL_DIR = $home
LOCK = $home/lock
RUN = $home/lock
USE_SHARED_PORT = false
COLLECTOR_HOST = $HOST:$1
# Anybody may read, as in a glideinWMS pool.
SEC_READ_AUTHENTICATION = OPTIONAL
${2:-}
END
    chroot "$TREE" "${ENV[@]}" CONDOR_CONFIG="$home/config" /usr/sbin/condor_collector -f -p "$1" &
    echo $! >"$home/pid"
    await 60 site condor_status -pool "$HOST:$1" -any
}
collector_freeze() { kill -STOP "$(cat "/srv/collector$1/pid")"; }
collector_thaw() { kill -CONT "$(cat "/srv/collector$1/pid")"; }
