// Package unit holds what the unit tests of several packages share.
package unit

import (
	"flag"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var update = flag.Bool("update", false, "rewrite the generated part of the manual")

// Property checks the same cases in every run, unless -rapid.seed chooses others.
func Property(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, property)
}

// Reference fails unless a page of the manual ends in the generated text. With -update it makes it so.
func Reference(t *testing.T, page, generated string) {
	t.Helper()
	const marker = "-run TestReference -update -->\n"
	text, err := os.ReadFile(page)
	prose, found, _ := strings.Cut(string(text), marker)
	if err == nil && *update {
		err = os.WriteFile(page, []byte(prose+marker+generated), 0o644)
	} else if err == nil && found != generated {
		t.Errorf("%s is out of date: run this test with -update", page)
	}
	if err != nil {
		t.Fatal(err)
	}
}
