# OAR 2 on PostgreSQL, with the hosts node1 and node2 of OAR_CORES cores each, and the REST API
# on port 6668: /oarapi as grid01, /oarapi-public as nobody, /oarapi-basic with a password.
# /srv/oar/password holds that one, which is the read-only database account's too.
# OAR_CORES=0 starts no server, so that rows put into the database stay as they are.
LRMS="lrms = oar"
QUEUES="[queue:grid]"

oar_conf() { sed -i "/^$1=/d" /etc/oar/oar.conf; [ $# = 1 ] || echo "$1=\"$2\"" >>/etc/oar/oar.conf; }
postgres() {
    local program; program=$(printf '%s\n' /usr/lib/postgresql/*/bin/"$1" | sort -V | tail -1); shift
    site runuser -u postgres -- "$program" -D /srv/oar/database "$@"
}
master_start() { postgres pg_ctl -s -w -l /srv/oar/database/log start; }
master_stop() { postgres pg_ctl -s -w stop; }
# Only the lab's own processes are visible in here.
postmaster() { head -1 /srv/oar/database/postmaster.pid; }
master_freeze() { kill -STOP "$(postmaster)"; }
master_thaw() { kill -CONT "$(postmaster)"; }

database_start() {
    install -d -o postgres -m 700 /srv/oar/database /run/postgresql
    postgres initdb -N -E UTF8 --auth-local=peer --auth-host=scram-sha-256
    echo 'fsync = off' >>/srv/oar/database/postgresql.conf
    master_start
    (umask 077; openssl rand -hex 12 >/srv/oar/password)
    oar_conf DB_BASE_PASSWD oar
    oar_conf DB_BASE_PASSWD_RO "$(cat /srv/oar/password)"
    site oar-database --create --db-is-local
    # On a new system a job's two kinds of id are equal, which would hide a wrong join.
    site runuser -u postgres -- psql -q oar -c "SELECT setval('moldable_job_descriptions_moldable_id_seq', 1000)"
}

# The server starts every job over ssh as the user oar, whose shell wants OAR_KEY=1.
node_start() {
    local ssh=/var/lib/oar/.ssh
    usermod -p '*' oar # a locked password would block the key too
    mkdir /run/sshd; install -d -m 700 $ssh
    ssh-keygen -q -t ed25519 -N '' -f $ssh/id_ed25519
    ssh-keygen -q -t ed25519 -N '' -f /run/sshd_key
    sed 's/^/environment="OAR_KEY=1" /' $ssh/id_ed25519.pub >$ssh/authorized_keys
    printf '%s\n' 'StrictHostKeyChecking accept-new' 'LogLevel ERROR' 'KexAlgorithms curve25519-sha256' >$ssh/config
    chown -R oar:oar /var/lib/oar
    site /usr/sbin/sshd -f /dev/null -E /var/log/sshd.log -p 6667 -h /run/sshd_key -o AllowUsers=oar \
        -o PermitUserEnvironment=yes -o PasswordAuthentication=no -o MaxStartups=100 \
        -o AcceptEnv='OAR_CPUSET OAR_JOB_USER'
}

# The CGI is not setuid, so the web server itself runs as oar.
rest_start() {
    local cgi=/usr/lib/cgi-bin/oarapi/oarapi.cgi
    echo "grid01:$(cat /srv/oar/password)" >/run/lighttpd.users
    cat >/run/lighttpd.conf <<END
server.modules = ("mod_auth", "mod_authn_file", "mod_alias", "mod_setenv", "mod_cgi")
server.document-root = "/run/sshd"
server.bind = "127.0.0.1"
server.port = 6668
server.username = "oar"
server.groupname = "oar"
alias.url = ("/oarapi-public" => "$cgi", "/oarapi-basic" => "$cgi", "/oarapi" => "$cgi")
cgi.assign = (".cgi" => "")
auth.backend = "plain"
auth.backend.plain.userfile = "/run/lighttpd.users"
auth.require = ("/oarapi-basic" => ("method" => "basic", "realm" => "oar", "require" => "valid-user"))
\$HTTP["url"] =~ "^/oarapi(-basic)?/" { setenv.set-environment = ("X_REMOTE_IDENT" => "grid01") }
END
    site lighttpd -D -f /run/lighttpd.conf &>/var/log/lighttpd.log &
}

system_start() {
    local cores=${OAR_CORES:-4} core
    command -v oarsub || die "OAR is not in this tree"
    cp "$CHECKOUT"/libexec/{submit-oar-job,cancel-oar-job,configure-oar-env.sh,OARmod.pm} /srv/share
    ln -s "$PRODUCT/bin/arcscan" /srv/share/arcscan
    echo 'interval = 2' >/etc/arcscan.conf # OAR has no events, so results wait for a pass
    printf '%s\n' '127.0.0.11 node1' '127.0.0.12 node2' >>/etc/hosts
    # OAR's setuid wrappers have this path compiled in.
    mkdir -p /srv/oar/home
    cp /var/lib/oar/.{bashrc,bash_profile,bash_oar,batch_job_bashrc} /srv/oar/home
    mount --bind /srv/oar/home /var/lib/oar
    install -o oar -m 644 /dev/null /var/log/oar.log
    # Without these OAR leaves the host's cgroups alone.
    oar_conf JOB_RESOURCE_MANAGER_PROPERTY_DB_FIELD; oar_conf CPUSET_PATH
    oar_conf SCHEDULER_JOB_SECURITY_TIME 1 # the stock minute delays reservations and pre-emption
    oar_conf SCHEDULER_MIN_TIME_BETWEEN_2_CALLS 0
    oar_conf WALLTIME_CHANGE_ENABLED yes; oar_conf WALLTIME_MAX_INCREASE 3600
    # Where the prologue finds this file, it fails once.
    printf '%s\n' '#!/bin/sh' '! rm /var/lib/oar/fail-$1 2>/dev/null' >/etc/oar/prologue
    oar_conf PROLOGUE_EXEC_FILE /etc/oar/prologue
    database_start; node_start; rest_start
    ((cores)) || return 0
    # Debian's launcher closes every possible descriptor first, and stops daemons by name.
    site Almighty &>/var/log/almighty.log &
    await 60 bash -c ': </dev/tcp/127.0.0.1/6666'
    site oarproperty -a core
    site oarnotify --add-queue grid,3,oar_sched_gantt_with_timesharing_and_fairsharing
    for ((core = 0; core < 2 * cores; core++)); do
        site oarnodesetting -a -h "node$((core / cores + 1))" -p "core=$((core + 1))" --no-wait
    done
    # Until the new resources turn Alive, oarsub refuses jobs.
    await 60 eval '[ "$(site oarnodes -s | grep -c Alive)" = $((2 * cores)) ]'
}
