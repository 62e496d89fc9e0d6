package fetch

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http/httpproxy"
)

var large = func() []byte {
	data := make([]byte, 3*chunkSize+12345)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serveBytes(w http.ResponseWriter, r *http.Request, data []byte) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

func newClient(t *testing.T, options Options) *Client {
	options.Backoff = max(options.Backoff, time.Millisecond)
	client, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Transport.CloseIdleConnections)
	return client
}

func download(ctx context.Context, client *Client, address string) ([]byte, error) {
	d, err := client.Open(ctx, address)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	return io.ReadAll(d)
}

// failing passes on so many bytes of a reply, and then calls fail.
type failing struct {
	http.ResponseWriter
	left int
	fail func()
}

func (f *failing) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p[:min(len(p), f.left)])
	if f.left -= n; n < len(p) && err == nil {
		_ = http.NewResponseController(f.ResponseWriter).Flush()
		f.fail()
	}
	return n, err
}

func abort() { panic(http.ErrAbortHandler) }

func TestDownloadOutlastsFaults(t *testing.T) {
	type handler func(w http.ResponseWriter, r *http.Request, count int64)
	firstThree := func(fault handler) handler {
		return func(w http.ResponseWriter, r *http.Request, count int64) {
			if count <= 3 {
				fault(w, r, count)
			} else {
				serveBytes(w, r, large)
			}
		}
	}
	status := func(code int) handler {
		return firstThree(func(w http.ResponseWriter, _ *http.Request, _ int64) { w.WriteHeader(code) })
	}
	for name, handle := range map[string]handler{
		"none": func(w http.ResponseWriter, r *http.Request, _ int64) { serveBytes(w, r, large) },
		"429":  status(http.StatusTooManyRequests),
		"502":  status(http.StatusBadGateway),
		"503":  status(http.StatusServiceUnavailable),
		"reset": firstThree(func(w http.ResponseWriter, _ *http.Request, _ int64) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}),
		"every body is short": func(w http.ResponseWriter, r *http.Request, _ int64) {
			serveBytes(&failing{w, 300_000, abort}, r, large)
		},
		"stall": firstThree(func(w http.ResponseWriter, r *http.Request, _ int64) {
			serveBytes(&failing{w, 1000, func() { <-r.Context().Done(); abort() }}, r, large)
		}),
		"ranges ignored, and cut": func(w http.ResponseWriter, r *http.Request, count int64) {
			r.Header.Del("Range")
			serveBytes(&failing{w, int(count) * chunkSize, abort}, r, large)
		},
		"ranges ignored after the first": func(w http.ResponseWriter, r *http.Request, count int64) {
			if count > 1 {
				r.Header.Del("Range")
			}
			serveBytes(w, r, large)
		},
		"no length, and cut": func(w http.ResponseWriter, _ *http.Request, count int64) {
			_, _ = (&failing{w, int(count) * chunkSize, abort}).Write(large)
		},
		"signed URL expires": func(w http.ResponseWriter, r *http.Request, count int64) {
			switch {
			case r.URL.Path == "/":
				http.Redirect(w, r, fmt.Sprint("/signed/", count), http.StatusFound)
			case r.URL.Path == "/signed/1" && count > 2:
				w.WriteHeader(http.StatusForbidden)
			default:
				serveBytes(w, r, large)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var count atomic.Int64
			address := serve(t, func(w http.ResponseWriter, r *http.Request) { handle(w, r, count.Add(1)) })
			got, err := download(t.Context(), newClient(t, Options{Stall: 2 * time.Second}), address+"/")
			if err != nil || !bytes.Equal(got, large) {
				t.Fatalf("got %d of %d bytes, error %v", len(got), len(large), err)
			}
		})
	}
}

func TestRangesAreFetchedTogether(t *testing.T) {
	var waiting sync.WaitGroup
	waiting.Add(3)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
			waiting.Done()
			waiting.Wait()
		}
		serveBytes(w, r, large)
	})
	if got, err := download(t.Context(), newClient(t, Options{}), address); err != nil || !bytes.Equal(got, large) {
		t.Fatalf("got %d bytes, error %v", len(got), err)
	}
}

func TestFileChangesBetweenRanges(t *testing.T) {
	for _, later := range [][]byte{large[1:], large[:100]} {
		var count atomic.Int64
		address := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if count.Add(1) == 1 {
				serveBytes(w, r, large)
			} else {
				serveBytes(w, r, later)
			}
		})
		if _, err := download(t.Context(), newClient(t, Options{}), address); !errors.Is(err, ErrChanged) {
			t.Errorf("changed to %d bytes: error %v", len(later), err)
		}
	}
}

func TestCancelIsNotTheEndOfTheFile(t *testing.T) {
	address := serve(t, func(w http.ResponseWriter, r *http.Request) { serveBytes(w, r, bytes.Repeat(large, 3)) })
	ctx, cancel := context.WithCancel(t.Context())
	d, err := newClient(t, Options{}).Open(ctx, address)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	cancel()
	if _, err := io.ReadAll(d); !errors.Is(err, context.Canceled) {
		t.Fatalf("error %v", err)
	}
}

func TestFailuresAreNamedWithoutCredentials(t *testing.T) {
	plain := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect to http was followed") })
	for name, c := range map[string]struct {
		handle http.HandlerFunc
		want   string
		tries  int64
	}{
		"404": {http.NotFound, "HTTP 404", 1},
		"500": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }, "gave up", maxTries},
		"busy for too long": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "86400")
			w.WriteHeader(http.StatusServiceUnavailable)
		}, "HTTP 503", 1},
		"to http":   {http.RedirectHandler(plain+"/?canary", http.StatusFound).ServeHTTP, "from https to http://", 1},
		"loop":      {http.RedirectHandler("/?canary", http.StatusFound).ServeHTTP, "redirects", maxRedirects},
		"too large": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(large) }, "larger than 1.0 KiB", 1},
	} {
		t.Run(name, func(t *testing.T) {
			var tries atomic.Int64
			server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				tries.Add(1)
				c.handle(w, r)
			}))
			defer server.Close()
			client := newClient(t, Options{CA: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})})
			_, err := client.Get(t.Context(), strings.Replace(server.URL, "//", "//canary:canary@", 1)+"/file?signature=canary", 1024)
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "canary") || tries.Load() != c.tries {
				t.Fatalf("after %d tries: %v", tries.Load(), err)
			}
		})
	}
}

func TestCredentialsFollowRedirectsOnlyOnTheirHost(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization")+r.Referer())
	})
	own := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _, ok := r.BasicAuth(); !ok {
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.URL.Path == "/" {
			http.Redirect(w, r, "http://"+r.Host+"/moved", http.StatusFound)
		} else {
			http.Redirect(w, r, other, http.StatusFound)
		}
	})
	if got, err := newClient(t, Options{}).Get(t.Context(), strings.Replace(own, "//", "//me:secret@", 1), 1024); err != nil || len(got) > 0 {
		t.Fatalf("the other host saw %q, error %v", got, err)
	}
}

func TestUnknownCAIsRefused(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	_, err := newClient(t, Options{}).Get(t.Context(), server.URL, 1)
	if err == nil || strings.Contains(err.Error(), "gave up") || !strings.Contains(Advice(err), "ca-file") {
		t.Fatalf("error %v", err)
	}
}

func TestSilentServerIsGivenUp(t *testing.T) {
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, err := newClient(t, Options{Stall: 200 * time.Millisecond}).Get(t.Context(), address, 1)
	if err == nil || !strings.Contains(err.Error(), "no data for") || errors.Is(err, context.Canceled) {
		t.Fatalf("error %v", err)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	var refused atomic.Pointer[time.Time]
	address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if refused.CompareAndSwap(nil, new(time.Now())) {
			w.Header().Set("Date", "Mon, 01 Jan 2001 00:00:00 GMT")
			w.Header().Set("Retry-After", "Mon, 01 Jan 2001 00:00:01 GMT")
			w.WriteHeader(http.StatusTooManyRequests)
		} else if waited := time.Since(*refused.Load()); waited < time.Second {
			t.Errorf("came back after %s", waited)
		}
	})
	if _, err := newClient(t, Options{}).Get(t.Context(), address, 1); err != nil {
		t.Fatal(err)
	}
}

func TestProxyThatWantsAPassword(t *testing.T) {
	proxy := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:p@ss")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
		}
	})
	through := func(proxy, address string) error {
		client := newClient(t, Options{Proxy: httpproxy.Config{HTTPProxy: proxy, HTTPSProxy: proxy}})
		_, err := client.Get(t.Context(), address, 1)
		return err
	}
	for _, address := range []string{"http://mirror.invalid", "https://mirror.invalid"} {
		if err := through(proxy, address); Status(err) != http.StatusProxyAuthRequired || !strings.Contains(Advice(err), "password") {
			t.Errorf("%s: error %v", address, err)
		}
	}
	if err := through(strings.Replace(proxy, "//", "//me:p%40ss@", 1), "http://mirror.invalid"); err != nil {
		t.Error(err)
	}
}

func TestFleetAgainstAMirrorThatShedsLoad(t *testing.T) {
	const clients, admitted = 200, 4
	file := large[:chunkSize+1000]
	var active, shed atomic.Int64
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		defer active.Add(-1)
		if active.Add(1) > admitted {
			shed.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		time.Sleep(5 * time.Millisecond)
		serveBytes(w, r, file)
	})
	var fleet sync.WaitGroup
	for range clients {
		client := newClient(t, Options{Backoff: 20 * time.Millisecond})
		fleet.Go(func() {
			d, err := client.Open(t.Context(), address)
			if err != nil {
				t.Error(err)
				return
			}
			defer d.Close()
			if n, err := io.Copy(io.Discard, d); err != nil || n != int64(len(file)) {
				t.Errorf("got %d bytes, error %v", n, err)
			}
		})
	}
	if fleet.Wait(); shed.Load() == 0 {
		t.Error("the mirror never shed load")
	}
}
