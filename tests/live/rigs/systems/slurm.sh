# Slurm with two nodes on one host, and slurmdbd unless SLURM_DBD=no. SLURM_EXTRA holds more
# lines for slurm.conf.
LRMS="lrms = slurm"
QUEUES="[queue:grid]"
CONF=/etc/slurm/slurm.conf

system_start() {
    # Slurm resolves names with AI_ADDRCONFIG, which finds nothing if 127.0.0.1 is the only address.
    ip addr add 127.0.0.2/8 dev lo
    mkdir -p /srv/slurm/state /run/{munge,mysqld,mariadbd} /etc/slurm
    (umask 077; head -c 128 /dev/urandom >/run/munge/key)
    munged --force --key-file=/run/munge/key --log-file=/srv/log/munged.log --seed-file=/run/munge/seed
    cat >$CONF <<END
ClusterName=lab
SlurmctldHost=${HOST%%.*}
SlurmUser=root
StateSaveLocation=/srv/slurm/state
SlurmdSpoolDir=/srv/slurm/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile=/srv/log/slurmctld.log
SlurmdLogFile=/srv/log/slurmd-%n.log
MailProg=/bin/true
# No cgroups, so that the host's are left alone. Memory is policed by polling.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
JobAcctGatherFrequency=task=1
JobAcctGatherParams=OverMemoryKill
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=200
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MinJobAge=3600
KillWait=2
ReturnToService=2
NodeName=node[01-02] NodeHostname=${HOST%%.*},${HOST%%.*} Port=6821,6822 CPUs=32 RealMemory=32000
PartitionName=grid Nodes=ALL Default=YES
PartitionName=hidden Nodes=ALL Hidden=YES
PartitionName=urgent Nodes=ALL PriorityTier=2
${SLURM_EXTRA:-}
END
    [ "${SLURM_DBD:-}" = no ] || database_start
    master_start
    site slurmd -N node01; site slurmd -N node02
    await 60 eval '[ "$(sinfo -h -p grid -o %t)" = idle ]'
}

database_start() {
    local small="--no-defaults --user=root --datadir=/run/mysqld/data --innodb-log-file-size=8M"
    mariadb-install-db $small --skip-test-db
    setsid -f mariadbd $small --skip-networking --log-error=/srv/log/mariadb.log
    (umask 077; cat >/etc/slurm/slurmdbd.conf) <<END
DbdHost=${HOST%%.*}
SlurmUser=root
PidFile=/run/slurmdbd.pid
LogFile=/srv/log/slurmdbd.log
StorageType=accounting_storage/mysql
StorageUser=root
END
    echo AccountingStorageType=accounting_storage/slurmdbd >>$CONF
    await 60 mariadb-admin --no-defaults ping
    # slurmdbd would make it, but MariaDB 11's client library fails on the connection that follows.
    mariadb-admin --no-defaults create slurm_acct_db
    dbd_start
}

daemon_stop() { local pid; pid=$(cat "/run/$1.pid"); kill "$pid"; await 60 test ! -e "/proc/$pid"; }
dbd_stop() { daemon_stop slurmdbd; }
dbd_start() { site slurmdbd; await 60 sacctmgr show cluster; }
# Clients keep trying for as long as MessageTimeout allows, so it is short while nobody answers.
master_stop() { daemon_stop slurmctld; echo MessageTimeout=1 >>$CONF; }
master_start() { sed -i /^MessageTimeout=1$/d $CONF; site slurmctld; await 60 squeue; }
