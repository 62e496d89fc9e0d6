package checks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rkeboot/rkeboot/internal/diagnose"
	"github.com/rkeboot/rkeboot/test/unit"
)

func TestReference(t *testing.T) { unit.Reference(t, "../../docs/checks.md", reference()) }

func reference() string {
	var page strings.Builder
	page.WriteString("\n## The checks\n\n| Id | Passes when | Made on |\n|---|---|---|\n")
	for _, check := range Table {
		when := check.When.Text
		if check.After != "" {
			when += ", after `" + check.After + "`"
		}
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", check.ID, check.Summary, when)
	}

	page.WriteString("\n## Known log lines\n\nA `*` stands for any text. The first row that matches counts.\n\n| The line holds | Weight | Reported as |\n|---|---|---|\n")
	weights := map[diagnose.Weight]string{
		diagnose.Ignored: "ignored", diagnose.Notice: "warning", diagnose.Progress: "progress",
		diagnose.Transient: "transient", diagnose.Brief: "brief", diagnose.Permanent: "permanent",
	}
	for _, rule := range diagnose.Rules {
		fmt.Fprintf(&page, "| `%s` | %s | %s |\n", strings.Join(rule.Any, "`, `"), weights[rule.Weight], rule.Cause)
	}
	return page.String()
}

func TestTableIsSound(t *testing.T) {
	for i, check := range Table {
		if slices.Index(IDs(), check.ID) != i {
			t.Errorf("%s has two rows", check.ID)
		}
		if before := slices.Index(IDs(), check.After); check.After != "" && (before < 0 || before >= i) {
			t.Errorf("%s follows %s, which is not above it", check.ID, check.After)
		}
	}
}
