package host

import (
	"strings"
	"testing"
)

func TestDeletionScriptNamesOnlyWhatMatches(t *testing.T) {
	const saved = `*raw
:PREROUTING ACCEPT [0:0]
-A PREROUTING -j NOTRACK
COMMIT
*filter
:INPUT ACCEPT [0:0]
:KUBE-A - [0:0]
:KUBE-B - [0:0]
:mine - [0:0]
-A INPUT -m comment --comment "not -j KUBE-A at all" -j mine
-A INPUT -m comment --comment "portals" -j KUBE-A
-A INPUT -m comment --comment "KUBE-ROUTER rule" -j ACCEPT
-A KUBE-A -j KUBE-B
-A mine -g KUBE-B
COMMIT
`
	const want = `*filter
-D INPUT -m comment --comment "portals" -j KUBE-A
-D INPUT -m comment --comment "KUBE-ROUTER rule" -j ACCEPT
-D mine -g KUBE-B
-F KUBE-A
-F KUBE-B
-X KUBE-A
-X KUBE-B
COMMIT
`
	if got := deletionScript(saved, func(name string) bool { return strings.HasPrefix(name, "KUBE-") }); got != want {
		t.Errorf("got\n%s", got)
	}
}
