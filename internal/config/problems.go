package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"gopkg.in/yaml.v3"

	"github.com/rkeboot/rkeboot/internal/report"
)

// review gathers all that is wrong with one file. Rules name a key's path and
// need not know where it stands.
type review struct {
	*File
	problems []*placedError
}

func (r *review) full() bool { return len(r.problems) >= maxProblems }

func (r *review) add(problem *placedError) {
	if !r.full() {
		r.problems = append(r.problems, problem)
	}
}

// faultf records a problem with the key or item at path, at the nearest key
// above it if the file does not have it.
func (r *review) faultf(path, format string, args ...any) {
	node := &yaml.Node{Line: 1, Column: 1}
	for at := path; at != ""; at = at[:max(0, strings.LastIndexAny(at, ".["))] {
		if e, ok := r.entries[at]; ok {
			node = e.key
			break
		}
	}
	r.faultAt(node, path, format, args...)
}

func (r *review) faultAt(node *yaml.Node, path, format string, args ...any) {
	r.add(errorAt(node, "%s: %s", path, fmt.Sprintf(format, args...)))
}

// has reports whether the file has the key at path, valid or not.
func (f *File) has(path string) bool {
	_, ok := f.entries[path]
	return ok
}

// verdict is nil for a sound file, and otherwise every problem in the file's order.
func (r *review) verdict() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b *placedError) int {
		return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column))
	})
	return r.Document.failure(r.problems...)
}

// failure's cause holds the first problem, since a console shows only that line.
func (d Document) failure(problems ...*placedError) error {
	var details []string
	for _, p := range problems {
		details = append(details, fmt.Sprintf("%s:%d:%d: %s", d.Origin+d.inside, p.line+d.offset.line, p.column+d.offset.column, p.message))
	}
	failure := report.Failf(report.Invalid, "%s", details[0])
	if len(details) > 1 {
		failure = report.Failf(report.Invalid, "the file has %d errors, the first at %s", len(details), details[0])
		failure.Details = details
	}
	if len(details) >= maxProblems {
		failure.Details = append(failure.Details, "further errors are not listed")
	}
	return failure.Fixf("correct the file; `rkeboot validate --config FILE` checks it on any machine")
}

// suggestion offers the candidate nearest to word, if one is near enough to be meant.
func suggestion(word string, candidates []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	best, least := "", len(word)/3+2
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(word, candidate)
		if strings.HasSuffix(candidate, "."+word) || strings.HasSuffix(word, "."+candidate) { // the right key at the wrong level
			distance = 1
		}
		if distance < least {
			best, least = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

// oneOf says what may stand in word's place.
func oneOf(word string, candidates []string) string {
	return "is not one of " + strings.Join(candidates, ", ") + suggestion(word, candidates)
}
