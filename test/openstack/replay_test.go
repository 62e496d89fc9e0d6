//go:build !openstack

package openstack

import (
	"net/http"
	"testing"
)

func cloud(*testing.T) http.Handler { return http.HandlerFunc(Replay) }
