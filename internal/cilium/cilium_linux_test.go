package cilium

import "testing"

// Finding and removing need a kernel of their own: see test/e2e.

func TestOnlyTheMachineItselfOwnsTheRootCgroup(t *testing.T) {
	for _, test := range []struct {
		cgroup    uint64
		namespace string
		outer     bool
	}{
		{1, "pid:[4026531836]", false},
		{1, "pid:[4026532201]", true},
		{1, "", true},
		{4711, "pid:[4026532201]", false},
	} {
		if isOuter(test.cgroup, test.namespace) != test.outer {
			t.Errorf("%+v", test)
		}
	}
}

func TestSummary(t *testing.T) {
	var l Leftovers
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		l.Found = append(l.Found, Leftover{Kind: Pin, Name: name})
	}
	l.Found = append(l.Found, Leftover{Kind: Device, Name: "cilium_host"})
	if got := l.String(); got != "BPF pin a, b, c and 2 more; device cilium_host" {
		t.Error(got)
	}
}
