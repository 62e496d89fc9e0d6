# make bench                      every case; needs root for its containers, and 20 GB in /var/tmp
# make bench CASE=Install RUNS=3  the cases that match, with another number of runs
.PHONY: bench
bench:
	CGO_ENABLED=0 go test -tags bench -count=1 -timeout=30m -v ./test/bench -run '$(CASE)' $(if $(RUNS),-runs=$(RUNS))
