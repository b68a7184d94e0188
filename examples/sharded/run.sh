#!/bin/sh
# Runs a test binary as one shard for each Slurm task, and then merges them. It exits 0 only if all passed.
#
#   go test -c -o load.test ./examples/sharded
#   export PERFTEST_URL=http://model.example.com:8000
#   sbatch --wait --nodes=4 --ntasks=4 examples/sharded/run.sh ./load.test [test flags]
#
# It also runs under salloc. Every node must see the binary and the report directory.
set -eu

if [ $# -eq 0 ] || [ -z "${SLURM_JOB_ID:-}" ] || [ -z "${SLURM_NTASKS:-}" ]; then
	echo "usage: sbatch --ntasks=N run.sh TEST_BINARY [test flags]" >&2
	exit 2
fi

# A directory of its own for each job, and for each time that it is requeued, can hold nothing stale.
PERFTEST_REPORT_DIR=${PERFTEST_REPORT_DIR:-$PWD/reports}/job-$SLURM_JOB_ID.${SLURM_RESTART_COUNT:-0}
export PERFTEST_REPORT_DIR PERFTEST_REQUIRE_LIVE=1

# One shard's failure must not kill the others before they have stored their results.
status=0
# shellcheck disable=SC2016 # each task expands its own number
srun --ntasks="$SLURM_NTASKS" --export=ALL --label --kill-on-bad-exit=0 --wait=0 \
	sh -c 'PERFTEST_SHARD=$SLURM_PROCID/$SLURM_NTASKS exec "$@"' shard "$@" || status=$?

if [ ! -d "$PERFTEST_REPORT_DIR/shards" ]; then
	echo "no shard wrote to $PERFTEST_REPORT_DIR: check that the nodes share it, and that the flags select a live test" >&2
	exit 1
fi

# The merge runs even if a shard failed, to report on what was measured.
PERFTEST_SHARD=merge "$@" -test.v || status=$?
echo "reports: $PERFTEST_REPORT_DIR"
exit "$status"
