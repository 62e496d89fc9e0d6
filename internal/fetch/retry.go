package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// A fault is tried this often without progress: about eight seconds, in which
// a booting machine's network comes up. A server that only stalls or drops
// packets gets the time of maxStalls.
const (
	maxTries  = 6
	maxStalls = 2
)

// StatusError is a reply that does not hold what was asked for.
type StatusError struct {
	Code       int
	retryAfter time.Duration
}

func statusError(response *http.Response) *StatusError {
	e := &StatusError{Code: response.StatusCode}
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		e.retryAfter = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		now, err := http.ParseTime(response.Header.Get("Date")) // a new VM's clock may be far off
		if err != nil {
			now = time.Now()
		}
		e.retryAfter = max(0, date.Sub(now))
	}
	return e
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code))
}

// Status returns the HTTP status that caused err, or 0.
func Status(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// permanent marks an error that another try would only repeat.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

func isBusy(err error) bool {
	code := Status(err)
	return code == http.StatusTooManyRequests || code == http.StatusServiceUnavailable
}

func mayPass(err error) bool {
	if code := Status(err); code != 0 {
		return code >= 500 || code == http.StatusRequestTimeout || isBusy(err)
	}
	_, final := errors.AsType[permanent](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !final && !untrusted && !errors.Is(err, http.ErrSchemeMismatch)
}

// WithPatience returns a client that shares c's connections and waits no
// longer than patience for a busy server.
func (c *Client) WithPatience(patience time.Duration) *Client {
	hasty := *c
	hasty.patience = min(patience, c.patience)
	return &hasty
}

// retry calls try until it succeeds or the error is not worth another try.
// The jitter keeps a fleet that boots together from coming back together.
func (c *Client) retry(ctx context.Context, try func() error) error {
	pauses := backoff.ExponentialBackOff{InitialInterval: c.backoff, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 32 * c.backoff}
	var faults int
	var lost time.Duration
	for start := time.Now(); ; {
		began := time.Now()
		err := try()
		if err == nil || !mayPass(err) {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		pause := pauses.NextBackOff()
		if status, ok := errors.AsType[*StatusError](err); ok {
			pause += status.retryAfter
		}
		if !isBusy(err) {
			faults++
			lost += time.Since(began)
		}
		if faults == maxTries || lost > maxStalls*c.stall || time.Since(start)+pause > c.patience {
			return fmt.Errorf("%w (gave up after %s)", err, time.Since(start).Round(time.Second))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%w after %w", ctx.Err(), err)
		}
	}
}

// Advice says what a user can do about an error of this package.
func Advice(err error) string {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "name the server's CA in artifact.ca-file, and check this machine's clock"
	}
	switch code := Status(err); {
	case code == http.StatusProxyAuthRequired:
		return "put the proxy's user and password in its URL, as in http://USER:PASSWORD@HOST:PORT"
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return "check the user and password in the URL, and that the server and any proxy admit this machine"
	case code == http.StatusNotFound:
		return "check the URL, and that the server holds this version"
	case code != 0:
		return "run again when the server has recovered"
	}
	return "check the URL, DNS and the route to the server; behind a proxy, set proxy.https"
}
