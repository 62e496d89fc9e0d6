FUZZTIME ?= 60s

.PHONY: fuzz

# Go fuzzes one target at a time.
fuzz:
	grep -rHo --include='*_test.go' '^func Fuzz\w*' internal | sed 's|/[^/]*:func||' | while read -r package target; do \
		go test -vet=off -run='^$$' -fuzz="^$$target$$" -fuzztime=$(FUZZTIME) ./$$package || exit; \
	done
