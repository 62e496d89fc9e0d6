// Package rancher talks to Rancher and Harvester: it registers a machine with a
// custom cluster, checks Rancher's settings, and connects a Harvester to it.
package rancher

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/rkeboot/rkeboot/internal/report"
)

const (
	callTimeout = 150 * time.Second // Rancher may hold a registration for 120 s
	maxReply    = 64 << 20
	maxTries    = 4
)

// client calls the JSON API of a Rancher, of a Harvester, or of Kubernetes.
type client struct {
	base      string
	transport http.RoundTripper
	token     report.Secret
	header    http.Header
}

// replyError is a reply that is not a success.
type replyError struct {
	call    string
	status  int
	message string
}

func (e *replyError) Error() string {
	return fmt.Sprintf("%s: HTTP %d %s", e.call, e.status, e.message)
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*replyError](err); ok {
		return reply.status
	}
	return 0
}

func untrusted(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// mayPass reports whether an error is worth another try.
func mayPass(err error) bool {
	_, network := errors.AsType[*url.Error](err)
	status := statusOf(err)
	return network && !untrusted(err) || status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

// send makes one call and returns the body of a successful reply.
func (c *client) send(ctx context.Context, method, path string, body any) ([]byte, error) {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, c.header)
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+string(c.token))
	}
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // a password goes to one host only
	reply, err := (&http.Client{Transport: c.transport, Timeout: callTimeout, CheckRedirect: stay}).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	if err != nil {
		return nil, &url.Error{Op: method, URL: request.URL.String(), Err: err}
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		message := cmp.Or(messageIn(data), http.StatusText(reply.StatusCode))
		return nil, &replyError{method + " " + c.base + path, reply.StatusCode, message}
	}
	return data, nil
}

// messageIn reads an error, which comes as either of two JSON shapes or as plain text.
func messageIn(body []byte) string {
	var shaped struct {
		Message string
		Errors  []string
	}
	if json.Unmarshal(body, &shaped) == nil {
		return cmp.Or(shaped.Message, strings.Join(shaped.Errors, "; "))
	}
	if isHTML(body) {
		return ""
	}
	return fmt.Sprintf("%.300s", bytes.TrimSpace(body))
}

func isHTML(body []byte) bool { return strings.HasPrefix(http.DetectContentType(body), "text/html") }

func pauses() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 1.5, MaxInterval: 3 * time.Second}
}

// call decodes the reply, and rides out a server's passing faults.
func call[T any](ctx context.Context, c *client, method, path string, body any) (reply T, err error) {
	data, err := backoff.Retry(ctx, func() ([]byte, error) {
		data, err := c.send(ctx, method, path, body)
		if err != nil && !mayPass(err) {
			err = backoff.Permanent(err)
		}
		return data, err
	}, backoff.WithBackOff(pauses()), backoff.WithMaxTries(maxTries))
	if err == nil && json.Unmarshal(data, &reply) != nil { // the decoder's error may quote a credential
		err = fmt.Errorf("%s %s%s: the reply is not the JSON that was expected", method, c.base, path)
	}
	return reply, err
}

func get[T any](ctx context.Context, c *client, path string) (T, error) {
	return call[T](ctx, c, http.MethodGet, path, nil)
}

// list reads every page of a collection.
func list[T any](ctx context.Context, c *client, path string) (all []T, err error) {
	for {
		page, err := get[struct {
			Data       []T
			Pagination struct{ Next string }
		}](ctx, c, path)
		all = append(all, page.Data...)
		if err != nil || page.Pagination.Next == "" {
			return all, err
		}
		// Behind a proxy the link may name a host that is not to be given the token.
		next, err := url.Parse(page.Pagination.Next)
		if err != nil {
			return nil, err
		}
		path = next.RequestURI()
	}
}

// notYet is the state of something that poll waits for.
type notYet string

func (n notYet) Error() string { return string(n) }

// poll tries until it succeeds, fails for good, or the context's deadline
// passes. It prints each new reason to wait, and the last one is the failure.
func poll[T any](ctx context.Context, out *report.Output, try func() (T, error)) (T, error) {
	var reason string
	for pause := pauses(); ; {
		value, err := try()
		if _, pending := errors.AsType[notYet](err); ctx.Err() == nil && !pending && !mayPass(err) || err == nil {
			return value, err
		}
		if ctx.Err() == nil && err.Error() != reason {
			reason = err.Error()
			out.Stepf("waiting: %s", reason)
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-ctx.Done():
			return value, &timedOut{cmp.Or(reason, err.Error()), ctx.Err()}
		}
	}
}

type timedOut struct {
	reason string
	cause  error
}

func (t *timedOut) Error() string { return "timed out: " + t.reason }
func (t *timedOut) Unwrap() error { return t.cause }

// advise gives a wait that timed out its exit code and its fix.
func advise(err error, format string, args ...any) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return report.Failf(report.NotUp, "%w", err).Fixf(format, args...)
	}
	return err
}
