#!/usr/bin/env bash
# A one-node Slurm with its files in $1. Run it as root in new network, mount and process
# namespaces: nothing outside can reach it, and all of it ends with this script.
set -euo pipefail
state=$1
node=$(hostname -s)
mkdir -p "$state"/{etc,state,spool,munge}
cat >"$state/etc/slurm.conf" <<END
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$state/munge/socket
StateSaveLocation=$state/state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=debug Nodes=ALL Default=YES State=UP
END
ip link set lo up
ip addr add 127.0.0.2/8 dev lo
mount --bind "$state/etc" /etc/slurm
mungekey --create --keyfile "$state/munge/key"
munged --force --key-file "$state/munge/key" --socket "$state/munge/socket" \
  --pid-file "$state/munge/pid" --log-file "$state/munge/log" --seed-file "$state/munge/seed"
slurmctld
slurmd
for _ in $(seq 100); do
  if sinfo --noheader --format %t | grep -qx idle; then
    echo ready
    read -r _ || true # until the test closes its end
    exit
  fi
  sleep 0.3
done
exit 1
