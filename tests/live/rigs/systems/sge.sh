# A one-node Son of Grid Engine, from Debian 12's packages: ARC=7 cannot run its programs.
CELL=/srv/sge/default GE_LIB=/usr/lib/gridengine GE_SHARE=/usr/share/gridengine
LRMS="lrms = sge
sge_root = /srv/sge
sge_bin_path = /usr/bin
sge_qmaster_port = 6444
sge_execd_port = 6445"
# The second queue is disabled, so its jobs never start. The third has a soft limit of 3 s.
QUEUES="[queue:grid]
[queue:never]
[queue:short]"
SYSTEM_ENV=(SGE_ROOT=/srv/sge SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445)

# qconf shows the template of a new object only to an editor, so sed is the editor.
edit() { # SED-SCRIPT QCONF-ARGUMENT...
    printf '%s\n' "$1" >/srv/sge/edit.sed; shift
    site EDITOR=/srv/sge/editor qconf "$@"
}

make_cell() {
    local part
    mkdir -p $CELL/common /srv/sge/spool/{db,qmaster/job_scripts,execd}
    for part in bin lib utilbin util; do ln -s /var/lib/gridengine/$part /srv/sge; done
    # qconf compares the file's times in whole seconds.
    printf '#!/bin/sh\nsed -i -f /srv/sge/edit.sed "$1" && touch -d "+2 sec" "$1"\n' >/srv/sge/editor
    chmod +x /srv/sge/editor
    sed -e 's|^admin_user.*|admin_user none|' -e 's|^spooling_params.*|spooling_params /srv/sge/spool/db|' \
        -e 's|^qmaster_spool_dir.*|qmaster_spool_dir /srv/sge/spool/qmaster|' \
        $GE_SHARE/default-bootstrap >$CELL/common/bootstrap
    echo $HOST >$CELL/common/act_qmaster
    # Records still come after the job has left the queue, but after 2 s instead of 15.
    sed -e 's|^execd_spool_dir.*|execd_spool_dir /srv/sge/spool/execd|' -e 's|^mailer.*|mailer /bin/true|' \
        -e 's|^login_shells.*|login_shells none|' -e 's|^load_report_time.*|load_report_time 00:00:05|' \
        -e 's|flush_time=[0-9:]*|flush_time=00:00:02|' $GE_SHARE/default-configuration >/srv/sge/global
    site $GE_LIB/spoolinit berkeleydb libspoolb /srv/sge/spool/db init
    site $GE_LIB/spooldefaults configuration /srv/sge/global
    site $GE_LIB/spooldefaults complexes $GE_SHARE/util/resources/centry
    site $GE_LIB/spooldefaults usersets $GE_SHARE/util/resources/usersets
    site $GE_LIB/spooldefaults managers root
}

system_start() {
    local queue
    make_cell
    master_start
    site qconf -as $HOST
    edit 's/^schedule_interval.*/schedule_interval 0:0:1/' -msconf
    edit 's/^slots.*/slots 99/' -ap smp
    for queue in grid never short; do
        # A load threshold would close the queue on a busy machine, and csh is rarely installed.
        edit "s/^hostlist.*/hostlist $HOST/; s/^slots.*/slots 16/; s/^pe_list.*/pe_list smp/
              s/^load_thresholds.*/load_thresholds NONE/; s|^shell  .*|shell /bin/sh|" -aq $queue
    done
    site qmod -d never
    site qconf -mattr queue s_rt 0:0:3 short
    site $GE_LIB/sge_execd
    await 60 site sh -c 'qstat -f -q grid | awk "/^grid/ && NF == 5 {up = 1} END {exit !up}"'
}

# Only the lab's own processes are visible in here.
qmaster() { pgrep -o -x sge_qmaster; }
master_stop() { kill "$(qmaster)"; await 60 eval '! qmaster'; }
master_start() { site $GE_LIB/sge_qmaster; await 60 site qconf -sh; }
master_freeze() { kill -STOP "$(qmaster)"; }
master_thaw() { kill -CONT "$(qmaster)"; }
