package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
)

// A download holds at most one more chunk in memory than it has connections.
const (
	connections = 6
	chunkSize   = 3 << 20
)

// ErrChanged is the cause when a file's size changes during its download.
var ErrChanged = errors.New("the file changed on the server during the download")

// spareBuffers is no sync.Pool, which would hold one more for each processor.
var spareBuffers = make(chan []byte, connections)

// Download is a large file, read in order. Underneath it resumes after faults
// and, if the server allows, fetches ranges in parallel.
type Download struct {
	// Size is the file's length, or -1 if the server does not say.
	Size int64

	client  *Client
	address string
	direct  string // address after redirects
	version string // what the first reply said of the content
	cancel  context.CancelFunc
	changed atomic.Bool
	busy    atomic.Bool

	stream  *span       // the whole file, if the server ignores ranges
	chunks  chan *chunk // otherwise
	ended   error       // why chunks was closed
	current *chunk
}

type chunk struct {
	buffer []byte
	unread []byte
	err    error
	done   chan struct{}
}

// Open starts a download. The caller must close it.
func (c *Client) Open(ctx context.Context, address string) (*Download, error) {
	ctx, cancel := context.WithCancel(ctx)
	d := &Download{client: c, address: address, cancel: cancel}
	var first *http.Response
	err := c.retry(ctx, func() (err error) {
		first, err = d.send(ctx, address, fmt.Sprintf("bytes=0-%d", chunkSize-1))
		return err
	})
	if err == nil {
		err = d.start(ctx, first)
	}
	if err != nil {
		cancel()
		return nil, about(address, err)
	}
	return d, nil
}

func (d *Download) start(ctx context.Context, first *http.Response) (err error) {
	if _, d.Size, err = extent(first); err != nil {
		return errors.Join(err, first.Body.Close())
	}
	d.direct, d.version = first.Request.URL.String(), versionOf(first)
	if first.StatusCode == http.StatusPartialContent {
		d.chunks = make(chan *chunk, connections-1)
		go d.fetchChunks(ctx, first.Body)
	} else {
		d.stream = &span{ctx: ctx, download: d, end: d.Size, body: first.Body}
	}
	return nil
}

func (d *Download) send(ctx context.Context, address, ranges string) (*http.Response, error) {
	response, err := d.client.send(ctx, request{address: address, ranges: ranges})
	if isBusy(err) {
		d.busy.Store(true)
	}
	return response, err
}

// fetchChunks runs ahead of the reader by the capacity of the channel.
func (d *Download) fetchChunks(ctx context.Context, body io.ReadCloser) {
	defer close(d.chunks)
	for offset := int64(0); offset < d.Size; offset += chunkSize {
		next := &chunk{done: make(chan struct{})}
		part := &span{ctx: ctx, download: d, offset: offset, end: min(offset+chunkSize, d.Size), body: body}
		body = nil
		d.chunks <- next // Close drains the channel
		go next.fill(part)
		if d.busy.Load() { // a server that sheds load gets one connection
			<-next.done
		}
		if d.ended = ctx.Err(); d.ended != nil {
			return
		}
	}
	d.ended = io.EOF
}

func (c *chunk) fill(part *span) {
	defer close(c.done)
	defer part.hangUp()
	select {
	case c.buffer = <-spareBuffers:
	default:
		c.buffer = make([]byte, chunkSize)
	}
	n, err := io.ReadFull(part, c.buffer[:part.end-part.offset])
	c.unread, c.err = c.buffer[:n], err
}

func (c *chunk) release() {
	select {
	case spareBuffers <- c.buffer:
	default:
	}
}

func (d *Download) Read(p []byte) (n int, err error) {
	if d.stream != nil {
		n, err = d.stream.Read(p)
	} else {
		n, err = d.readChunk(p)
	}
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a connection that broke
		return n, io.EOF
	}
	return n, about(d.address, err)
}

func (d *Download) readChunk(p []byte) (int, error) {
	for d.current == nil || len(d.current.unread) == 0 {
		if d.current != nil {
			if d.current.err != nil {
				return 0, d.current.err
			}
			d.current.release()
		}
		if d.current = <-d.chunks; d.current == nil {
			return 0, d.ended
		}
		<-d.current.done
	}
	n := copy(p, d.current.unread)
	d.current.unread = d.current.unread[n:]
	return n, nil
}

// Changed reports whether the server named more than one version of the file.
// That alone is no error, since the servers behind one name often date equal
// files differently, but it explains a wrong digest.
func (d *Download) Changed() bool { return d.changed.Load() }

// Close ends the download's connections.
func (d *Download) Close() error {
	d.cancel()
	if d.stream != nil {
		d.stream.hangUp()
		return nil
	}
	for c := range d.chunks {
		<-c.done
	}
	return nil
}

func versionOf(response *http.Response) string {
	return response.Header.Get("ETag") + response.Header.Get("Last-Modified")
}
