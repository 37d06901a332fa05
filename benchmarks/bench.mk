# make bench ARGS="--only compose,rank --peer path/to/peer.py"; docs/speed.md has the options.
.PHONY: bench

bench: .venv/installed-dev
	scripts/install-test-programs.sh redis-server wrk
	$(BIN)/python -m benchmarks.speed $(ARGS)
