package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// span reads one range of a download, and picks up where a connection broke.
type span struct {
	ctx         context.Context
	download    *Download
	offset, end int64 // end is -1 if unknown
	body        io.ReadCloser
	redirect    bool // a signed URL may have expired, so ask for a new one
}

func (s *span) Read(p []byte) (n int, err error) {
	if s.end >= 0 {
		p = p[:min(int64(len(p)), s.end-s.offset)]
	}
	ended := s.offset == s.end
	if !ended && len(p) > 0 {
		// Each Read has its own tries, so any progress renews them.
		err = s.download.client.retry(s.ctx, func() (err error) {
			n, err = s.readOnce(p)
			s.offset += int64(n)
			atEOF := err == io.EOF //nolint:errorlint // a wrapped EOF is a connection that broke
			if ended = atEOF && s.end < 0; ended || err == nil {
				return nil
			}
			s.hangUp()
			s.redirect = true
			if n > 0 {
				return nil
			} else if atEOF {
				return io.ErrUnexpectedEOF
			}
			return err
		})
	}
	if ended {
		return n, io.EOF
	}
	return n, err
}

func (s *span) readOnce(p []byte) (int, error) {
	if s.body == nil {
		if err := s.connect(); err != nil {
			return 0, err
		}
	}
	return s.body.Read(p)
}

func (s *span) connect() error {
	d := s.download
	ranges := fmt.Sprintf("bytes=%d-", s.offset)
	if s.end >= 0 {
		ranges += fmt.Sprint(s.end - 1)
	}
	address := d.direct
	if s.redirect {
		address = d.address
	}
	response, err := d.send(s.ctx, address, ranges)
	if address != d.address && err != nil && !mayPass(err) {
		response, err = d.send(s.ctx, d.address, ranges)
	}
	if Status(err) == http.StatusRequestedRangeNotSatisfiable { // the range was inside the file at first
		return permanent{ErrChanged}
	} else if err != nil {
		return err
	}
	s.body = response.Body
	offset, size, err := extent(response)
	switch {
	case err != nil:
		return err
	case size >= 0 && d.Size >= 0 && size != d.Size:
		return permanent{ErrChanged}
	case offset > s.offset:
		return permanent{errors.New("the server sent another range than was asked for")}
	case versionOf(response) != d.version:
		d.changed.Store(true)
	}
	if _, err = io.CopyN(io.Discard, s.body, s.offset-offset); errors.Is(err, io.EOF) { // the server may ignore Range
		return io.ErrUnexpectedEOF
	}
	return err
}

func (s *span) hangUp() {
	if s.body != nil {
		_ = s.body.Close()
		s.body = nil
	}
}
