# make bench                      every case; needs root or sudo, and 20 GB in /var/tmp
# make bench CASE=Install RUNS=3  the cases that match, with another number of runs
.PHONY: bench
bench: bin/rkeboot bin/standin
	scripts/setup.sh containers registry kubernetes bench
	go test -vet=off -tags bench -count=1 -timeout=40m -v -run='$(CASE)' -exec='$(AS_ROOT) $(PREBUILT)' ./test/bench $(if $(RUNS),-runs=$(RUNS))
