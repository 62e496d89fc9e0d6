package openstack

import (
	"net/netip"
	"strings"
	"testing"
)

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		prefixes, nodes string
		want            bool
	}{
		{"0.0.0.0/0", "10.0.0.0/24", true},
		{"10.0.0.5/24", "10.0.0.0/24", true},
		{"10.0.0.0/25", "10.0.0.0/24", false},
		{"10.0.0.0/25 10.0.0.128/26 10.0.0.192/26", "10.0.0.0/24", true},
		{"10.0.0.0/25 10.0.0.192/26", "10.0.0.0/24", false},
		{"10.0.0.0/32 10.0.0.1/32", "10.0.0.0/31", true},
		{"::/0", "10.0.0.0/24", false},
		{"2001:db8::/65 2001:db8:0:0:8000::/65", "2001:db8::/64", true},
	} {
		var prefixes []netip.Prefix
		for text := range strings.FieldsSeq(c.prefixes) {
			prefixes = append(prefixes, netip.MustParsePrefix(text))
		}
		if got := covers(prefixes, netip.MustParsePrefix(c.nodes)); got != c.want {
			t.Errorf("%s covers %s: got %v", c.prefixes, c.nodes, got)
		}
	}
}
