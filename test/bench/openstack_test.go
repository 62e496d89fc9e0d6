//go:build bench && linux

package bench

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rkeboot/rkeboot/test/openstack"
)

// TestOpenStackCheck asks for every check, from a cloud that lists in pages of two.
func TestOpenStackCheck(t *testing.T) {
	cloud := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(100 * time.Millisecond)
		openstack.Replay(w, r)
	}))
	defer cloud.Close()
	command := slices.Concat([]string{"/usr/bin/env", "-i"}, openstack.OpenRC(cloud.URL, "alice"), []string{rkeboot(t)}, strings.Fields(`
		openstack check --flavor node --image ubuntu --network nodes --security-group classic,missing-half
		--nodes 3 --volume-size 40 --floating-ip-pool public`))
	check := measure(t, 9, contender{"openstack check", func() sample { return process(t, command...) }})[0]
	wantWithin("openstack check, 100 ms added to each call", check, time.Second)
}
