package cluster

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

var errForbidden = apierrors.NewForbidden(schema.GroupResource{Resource: "leases"}, "", errors.New("no role"))

// An API server that has just restarted forbids everything for a moment.
func TestForbiddenIsFinalOnlyIfItLasts(t *testing.T) {
	for lasts, want := range map[time.Duration]error{warmUp / 2: nil, time.Hour: errForbidden} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := Retry(t.Context(), func(context.Context) error {
				if time.Since(began) < lasts {
					return errForbidden
				}
				return nil
			})
			if !errors.Is(err, want) {
				t.Errorf("forbidden for %s: got %v", lasts, err)
			}
		})
	}

	w := waiter{Client: &Client{config: &rest.Config{}}, Request: Request{Patience: time.Hour}, began: time.Now().Add(-AnnounceWithin), progressed: time.Now()}
	if err := w.excuse(errForbidden); !errors.Is(err, ErrNoRole) {
		t.Errorf("a node that was never admitted: %v", err)
	}
	w.admitted = true
	if err := w.excuse(errForbidden); err != nil {
		t.Errorf("a node in the queue gave up: %v", err)
	}
}
