#!/usr/bin/env bash
# Runs the live example, and the RAG app through a meter, against a real llama.cpp on loopback. It needs Go and micromamba.
# llama.cpp is installed once, into .cache or $STREAMSLO_CACHE.
#
#	examples/live/llamacpp.sh                    # both
#	examples/live/llamacpp.sh ./examples/twin    # or any arguments of go test, from the repository's root

# shellcheck source=examples/live/server.sh
source "$(dirname "$0")/server.sh"

conda_install llama.cpp 9222
write_model
# One thread leaves a core to the client. The four slots share the context.
llama=("$bin/llama-server" -m "$run/tiny.gguf" --alias tiny --host 127.0.0.1 --port 0
	--offline --no-ui -t 1 -c 4096 -np 4 --metrics)
start "${llama[@]}"

export LIVE_SERVER=llama.cpp PERFTEST_METRICS_URL=/metrics
go_test "$@"

if (($# == 0)); then
	stop "$server"
	start "${llama[@]}" --embeddings --pooling mean
	unset PERFTEST_METRICS_URL # its counters leave embeddings out
	api=embeddings go_test ./examples/live -run Embeddings
	cd examples/sdks # a module of its own
	go_test ./rag -run LlamaCpp
fi
