#!/usr/bin/env bash
# Usage: perf/hosts.sh 3 tests/cluster/slurm.sh LAUNCHED
# Starts a Slurm of its own on those hosts, which ends with them, and runs jobs under srun.
set -euo pipefail

if [[ $(</proc/self/setgroups) == deny ]]; then
  echo "Skipped: Slurm's daemons need the real root user." >&2
  exit 77
fi

launched=$1
here=$(dirname "$(readlink -f "$0")")
on=("$here/../../perf/hosts.sh" on)
trap 'tail /run/slurm/*.log' ERR

mkdir -p /run/slurm/{state,private}
export SLURM_CONF=/run/slurm/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=host0
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
StateSaveLocation=/run/slurm/state
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/private/slurmd.pid
SlurmdSpoolDir=/run/slurm/private
TmpFS=/run/slurm/private
SchedulerParameters=batch_sched_delay=0
NodeName=host[1-2]
PartitionName=all Nodes=ALL Default=YES
END
# With version 1, and no plugin that uses it, slurmd leaves the machine's cgroups alone.
echo CgroupPlugin=cgroup/v1 >/run/slurm/cgroup.conf

"${on[@]}" host0 slurmctld -D &>/run/slurm/host0.log &
for host in host1 host2; do
  "${on[@]}" $host sh -c 'mount -t tmpfs private /run/slurm/private && exec slurmd -D' \
    &>/run/slurm/$host.log &
done
until [[ $("${on[@]}" host0 sinfo --noheader --format '%T %D') == "idle 2" ]]; do
  ((SECONDS < 60))
  sleep 0.1
done

srun=("${on[@]}" host0 srun --nodes 2 --ntasks 4 --overcommit)
"${srun[@]}" --mpi=pmix "$launched" 4 eccl eccl eccl
OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader,tcp \
  "${srun[@]}" --mpi=pmix "$launched" 4 eccl init mpi eccl finalize eccl || (($? == 77))

# One allocation, so that the runs differ only in their step.
export ECCL_COMM_ID=host1:4000 ECCL_TOKEN=a-secret-of-the-job
cat >/run/slurm/job <<'END'
#!/bin/sh -ex
trap 'echo $? >/run/slurm/status' EXIT
"$1" 1 eccl
# What a script inherits when a task has submitted it.
ECCL_TIMEOUT=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 "$1" 1 eccl
srun --interactive --preserve-env "$1" 1 eccl
srun --nodes 1 --ntasks 1 --preserve-env "$1" 1 eccl
srun --mpi=none "$1" 4 eccl eccl
"$2" srun --mpi=none "$1" 4 id
"$2" srun --mpi=pmi2 "$1" 4 id
END
"${on[@]}" host0 sbatch --nodes 2 --ntasks 4 --overcommit --output /run/slurm/job.log \
  /run/slurm/job "$launched" "$here/runs.sh"
# sbatch --wait would look only every few seconds.
until [[ -s /run/slurm/status ]]; do
  ((SECONDS < 100))
  sleep 0.05
done
(($(</run/slurm/status) == 0))
