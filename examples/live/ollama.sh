#!/usr/bin/env bash
# Runs the live example against a real Ollama on loopback. It is used as llamacpp.sh is.
# Ollama gets a home of its own in the cache, so one that you already have is left alone.

# shellcheck source=examples/live/server.sh
source "$(dirname "$0")/server.sh"

conda_install ollama 0.15.1
write_model
ollama=(env HOME="$run" OLLAMA_MODELS="$run/models" OLLAMA_NUM_PARALLEL=4)
start "${ollama[@]}" OLLAMA_HOST=127.0.0.1:0 "$bin/ollama" serve

printf 'FROM ./tiny.gguf\nPARAMETER num_thread 1\nPARAMETER num_ctx 1024\n' >"$run/Modelfile"
"${ollama[@]}" OLLAMA_HOST="$address" "$bin/ollama" create tiny -f "$run/Modelfile" >>"$run/server.log" 2>&1 ||
	die "ollama could not load the model"

unset PERFTEST_METRICS_URL # it has no /metrics
export LIVE_SERVER=ollama
go_test "$@"
