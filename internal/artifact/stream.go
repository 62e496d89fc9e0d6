package artifact

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/report"
)

// A transfer has this many blocks in flight between reading, hashing and writing.
const (
	blockSize = 1 << 20
	depth     = 3
)

var blocks = sync.Pool{New: func() any { return new([blockSize]byte) }}

// pump copies r to w and returns the digest of the very bytes that w got.
// Reading, hashing and writing overlap, so it takes as long as the slowest.
func pump(ctx context.Context, w io.Writer, r io.Reader) (string, error) {
	hash := sha256.New()
	free, read, hashed := make(chan []byte, depth), make(chan []byte, depth), make(chan []byte, depth)
	for range depth {
		block := blocks.Get().(*[blockSize]byte)
		defer blocks.Put(block)
		free <- block[:]
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(read)
		for ctx.Err() == nil {
			select {
			case block := <-free:
				n, err := fill(block, r)
				read <- block[:n]
				if err != nil {
					return unlessEOF(err)
				}
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	})
	group.Go(func() error {
		defer close(hashed)
		for block := range read {
			hash.Write(block)
			hashed <- block
		}
		return nil
	})
	group.Go(func() error {
		for block := range hashed {
			if _, err := w.Write(block); err != nil {
				return err
			}
			free <- block
		}
		return nil
	})
	err := group.Wait()
	return hex.EncodeToString(hash.Sum(nil)), err
}

// fill is [io.ReadFull], but keeps the end of r apart from a decoder's report
// that its input was cut.
func fill(block []byte, r io.Reader) (n int, err error) {
	for n < len(block) && err == nil {
		var more int
		more, err = r.Read(block[n:])
		n += more
	}
	return n, err
}

func unlessEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is a connection that broke
		return nil
	}
	return err
}

// stream is an asset on its way in. What it delivers counts only once
// [stream.copyTo] or [stream.feed] has returned nil.
type stream struct {
	Asset
	head []byte // the first bytes

	from string
	body io.ReadCloser
	rest io.Reader
	bar  *report.Bar
}

func openStream(ctx context.Context, out *report.Output, from source, asset Asset) (*stream, error) {
	body, size, err := from.open(ctx, asset.Name)
	if err != nil {
		return nil, unreadable(err)
	}
	s := &stream{Asset: asset, from: from.String(), body: body, head: make([]byte, headSize), bar: out.Bar(asset.Name, size)}
	n, err := fill(s.head, body)
	s.head, s.Size = s.head[:n], max(size, 0)
	s.rest = limited(io.MultiReader(bytes.NewReader(s.head), body), maxArchiveSize)
	if size > maxArchiveSize {
		err = tooLarge(maxArchiveSize)
	}
	if unlessEOF(err) != nil {
		s.close()
		return nil, s.unusable(err)
	}
	return s, nil
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.rest.Read(p)
	_, _ = s.bar.Write(p[:n])
	if unlessEOF(err) != nil {
		err = unreadable(fmt.Errorf("reading %s: %w", s.Name, err))
	}
	return n, err
}

func (s *stream) close() {
	s.bar.Close()
	_ = s.body.Close()
}

// copyTo writes the asset to w and verifies it.
func (s *stream) copyTo(ctx context.Context, w io.Writer) error {
	digest, err := pump(ctx, w, s)
	if err != nil || digest == s.SHA256 {
		return err
	}
	failure := unverified("%s in %s has sha256 %s, not %s", s.Name, s.from, digest, s.SHA256).
		Fixf("copy the file again; it is damaged, or of another release than its checksum")
	if download, ok := s.body.(*fetch.Download); ok && download.Changed() {
		return unreadable(fmt.Errorf("%w: %w", failure, fetch.ErrChanged))
	} else if isWebPage(s.head) {
		return unreadable(fmt.Errorf("%w: %w", failure, errWebPage))
	}
	return failure
}

// feed lets consume read the asset while it is verified. A wrong digest is
// reported before whatever consume made of the wrong bytes.
func (s *stream) feed(ctx context.Context, consume func(io.Reader) error) error {
	r, w := io.Pipe()
	verdict := make(chan error, 1)
	go func() {
		err := s.copyTo(ctx, w)
		_ = w.CloseWithError(err)
		verdict <- err
	}()
	err := consume(r)
	_, unwritable := errors.AsType[*fs.PathError](err)
	_, oversize := errors.AsType[tooLarge](err)
	if unwritable || oversize {
		_ = r.Close()
	}
	_, _ = io.Copy(io.Discard, r)
	if failed := <-verdict; failed != nil && !errors.Is(failed, io.ErrClosedPipe) {
		return failed
	} else if err == nil || unwritable {
		return err
	}
	return s.unusable(err)
}

func (s *stream) unusable(err error) error { return unusable(s.Name+" in "+s.from, err) }
