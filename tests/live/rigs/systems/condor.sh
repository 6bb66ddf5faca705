# A one-node HTCondor pool. CONDOR_EXTRA holds more lines for its configuration.
if [ -n "$IN_TREE" ]; then CONDOR_BIN=/usr/bin; else CONDOR_BIN=/srv/bin; fi
LRMS="lrms = condor
condor_bin_path = $CONDOR_BIN
condor_config = /srv/condor/config"
# Jobs in the second queue never match a slot.
QUEUES="[queue:grid]
[queue:never]
condor_requirements = (Memory < 0)"
SYSTEM_ENV=(CONDOR_CONFIG=/srv/condor/config)

system_start() {
    mkdir -p /srv/condor/{log,spool,execute,lock,perjob}
    chown -R condor: /srv/condor
    [ -n "$IN_TREE" ] || ln -s "$LAB"/condor/{,s}bin/* /srv/bin
    cat >/srv/condor/config <<END
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = /srv/condor
LOCK = /srv/condor/lock
RUN = /srv/condor/lock
LOCAL_CONFIG_FILE =
LOCAL_CONFIG_DIR =
CONDOR_IDS = 7000.7000
CONDOR_HOST = $HOST
NETWORK_INTERFACE = 127.0.0.1
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
UID_DOMAIN = $HOST
FILESYSTEM_DOMAIN = $HOST
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
# Unless it is required, condor_off arrives unauthenticated and is refused.
SEC_DEFAULT_AUTHENTICATION = REQUIRED
# FS authentication meets in /tmp, which differs between the two roots.
FS_LOCAL_DIR = /srv/tmp
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = condor@* root@*
ALLOW_NEGOTIATOR = condor@* root@*
ALLOW_ADMINISTRATOR = condor@* root@*
# A master that runs as root would retune the host's kernel and make cgroups.
ENABLE_KERNEL_TUNING = false
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
RUNBENCHMARKS = false
NUM_CPUS = 24
MEMORY = 32768
use FEATURE : PartitionableSlot
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 5
UPDATE_INTERVAL = 5
# ARC's limits are periodic expressions, which by default act minutes late.
PERIODIC_EXPR_INTERVAL = 3
STARTER_INITIAL_UPDATE_INTERVAL = 2
STARTER_UPDATE_INTERVAL = 3
SHADOW_QUEUE_UPDATE_INTERVAL = 3
PID_SNAPSHOT_INTERVAL = 2
${CONDOR_EXTRA:-}
END
    chroot "$TREE" "${ENV[@]}" /usr/sbin/condor_master
    await 90 site sh -c 'condor_q && condor_status -af Name | grep slot'
}

# Only the lab's own processes are visible in here.
schedd() { pgrep -o -x condor_schedd; }
master_stop() { site condor_off -fast -schedd; await 30 eval '! schedd'; }
master_start() { site condor_on -schedd; await 60 site condor_q; }
master_freeze() { kill -STOP "$(schedd)"; }
master_thaw() { kill -CONT "$(schedd)"; }
master_crash() { local pid; pid=$(schedd); kill -KILL "$pid"; await 30 test ! -e "/proc/$pid"; await 120 site condor_q; }
