package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const maxRedirects = 10

type request struct {
	address string
	ranges  string // the Range header
	stay    bool   // return a redirect in place of following it
}

// send makes one try. The reply has a good status, and its body fails when the
// server stalls.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	get, err := http.NewRequestWithContext(ctx, http.MethodGet, r.address, nil)
	if err != nil {
		cancel(nil)
		return nil, permanent{errors.New("it cannot be parsed")} // err would quote it
	}
	get.Header.Set("User-Agent", "rkeboot")
	if r.ranges != "" {
		get.Header.Set("Range", r.ranges)
	}
	watchdog := time.AfterFunc(c.stall, func() { cancel(fmt.Errorf("no data for %s", c.stall)) })
	response, err := (&http.Client{Transport: c.Transport, CheckRedirect: r.checkRedirect}).Do(get)
	watchdog.Stop()
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		cancel(nil)
		return nil, quoting.Err
	}
	response.Body = &watchedBody{response.Body, watchdog, c.stall, cancel}
	if class := response.StatusCode / 100; class != 2 && (class != 3 || !r.stay) {
		_ = response.Body.Close()
		return nil, statusError(response)
	}
	return response, nil
}

func (r request) checkRedirect(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer") // it would hand a signed query to the next host
	if first := via[0].URL; next.URL.Host == first.Host && next.URL.User == nil {
		next.URL.User = first.User // net/http keeps it only for a relative redirect
	}
	switch {
	case r.stay:
		return http.ErrUseLastResponse
	case via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return permanent{fmt.Errorf("refusing the redirect from https to %s", Display(next.URL.String()))}
	case len(via) >= maxRedirects:
		return permanent{fmt.Errorf("more than %d redirects", maxRedirects)}
	}
	return nil
}

// watchedBody times each Read alone, so a slow disk is not taken for a stall.
type watchedBody struct {
	body     io.ReadCloser
	watchdog *time.Timer
	stall    time.Duration
	cancel   context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.stall)
	defer b.watchdog.Stop()
	return b.body.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// extent returns the offset of a reply's body and the whole file's size, or -1 for that.
func extent(response *http.Response) (offset, size int64, err error) {
	if response.StatusCode != http.StatusPartialContent {
		return 0, response.ContentLength, nil
	}
	var last int64
	header := response.Header.Get("Content-Range")
	if n, _ := fmt.Sscanf(header, "bytes %d-%d/%d", &offset, &last, &size); n != 3 || offset < 0 || last < offset || size <= last {
		return 0, 0, permanent{fmt.Errorf("the server sent the unusable Content-Range %q", header)}
	}
	return offset, size, nil
}
