package node

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rkeboot/rkeboot/internal/artifact"
	"github.com/rkeboot/rkeboot/internal/facts"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/upgrade"
)

// Nodes and images hold files like those in testdata/format1, so never edit them.
func TestFormat1OpensWhole(t *testing.T) {
	opensWhole(t, facts.States)
	opensWhole(t, facts.Removals)
	opensWhole(t, artifact.Receipts)
	opensWhole(t, upgrade.Records)
}

func opensWhole[T any](t *testing.T, record host.Record[T]) {
	t.Run(record.Name, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		root := host.Root(t.TempDir())
		stored, err := os.ReadFile(filepath.Join("testdata/format1", record.Name))
		must(err)
		must(root.WriteFile(record.Path(), stored, 0o600))
		value, err := record.Load(root)
		must(err)
		must(record.Save(root, value))
		saved, err := root.ReadFile(record.Path())
		must(err)

		var before, after any
		must(json.Unmarshal(stored, &before))
		must(json.Unmarshal(saved, &after))
		if diff := cmp.Diff(before, after); diff != "" {
			t.Error(diff)
		}
	})
}
