package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/rkeboot/rkeboot/internal/config"
	"github.com/rkeboot/rkeboot/internal/distro"
	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/report"
)

// source holds the files of one release.
type source interface {
	fmt.Stringer
	// open returns a file and its size, or -1 for that.
	open(ctx context.Context, name string) (io.ReadCloser, int64, error)
}

func readText(ctx context.Context, from source, name string) ([]byte, error) {
	body, _, err := from.open(ctx, name)
	if err != nil {
		return nil, unreadable(err)
	}
	defer body.Close()
	data, err := io.ReadAll(limited(body, maxTextSize))
	if err != nil {
		return nil, unreadable(fmt.Errorf("%s in %s: %w", name, from, err))
	}
	return data, nil
}

func isURL(address string) bool {
	return strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
}

func display(address string) string {
	if isURL(address) {
		return fetch.Display(address)
	}
	return address
}

// directory is a source on this machine.
type directory string

func (d directory) String() string { return string(d) }

func (d directory) open(_ context.Context, name string) (io.ReadCloser, int64, error) {
	name = filepath.Join(string(d), name)
	file, size, err := openRegular(name)
	if errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(name, ".tar") {
		// The sums know an archive that someone has compressed by what is inside.
		if packed, _, err := openRegular(name + ".xz"); err == nil {
			plain, err := openDecompressed(packed)
			return plain, -1, err
		}
	}
	return file, size, err
}

// list returns the size of each file.
func (d directory) list() (map[string]int64, error) {
	entries, err := os.ReadDir(string(d))
	sizes := map[string]int64{}
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(string(d), entry.Name())); err == nil && info.Mode().IsRegular() {
			sizes[entry.Name()] = info.Size()
		}
	}
	return sizes, err
}

// openRegular looks first, since opening a FIFO would wait for ever.
func openRegular(name string) (*os.File, int64, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() {
		return nil, 0, fmt.Errorf("%s is not a regular file", name)
	}
	file, err := os.Open(name)
	return file, info.Size(), err
}

// readCloser reads from one thing and closes others.
type readCloser struct {
	io.Reader
	closers []io.Closer
}

func (r readCloser) Close() (err error) {
	for _, closer := range r.closers {
		err = errors.Join(err, closer.Close())
	}
	return err
}

// openDecompressed takes file over.
func openDecompressed(file *os.File) (io.ReadCloser, error) {
	plain, err := decompress(file)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", file.Name(), err), file.Close())
	}
	return readCloser{plain, []io.Closer{plain, file}}, nil
}

// web is a source on a server.
type web struct {
	client *fetch.Client
	name   string
	url    func(name string) string
}

func mirrorOf(client *fetch.Client, address string, version distro.Version) web {
	return web{client, fetch.Display(distro.AssetURL(address, version, "")), func(name string) string {
		return distro.AssetURL(address, version, name)
	}}
}

func (w web) String() string { return strings.TrimSuffix(w.name, "/") }

func (w web) open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	download, err := w.client.Open(ctx, w.url(name))
	if err != nil {
		return nil, 0, remoteError{err}
	}
	return download, download.Size, nil
}

// NewClient returns an HTTP client with the file's CA and proxy.
func NewClient(file *config.File) (*fetch.Client, error) {
	options := fetch.Options{Proxy: httpproxy.Config{
		HTTPProxy: file.Proxy.HTTP, HTTPSProxy: file.Proxy.HTTPS, NoProxy: strings.Join(file.Proxy.NoProxy, ","),
	}}
	var err error
	if name := file.Artifact.CAFile; file.Files[name] != "" {
		options.CA = []byte(file.Files[name]) // not written yet on a first boot
	} else if name != "" {
		options.CA, err = os.ReadFile(name)
	}
	var client *fetch.Client
	if err == nil {
		client, err = fetch.New(options)
	}
	if err != nil {
		return nil, report.Failf(report.Invalid, "artifact.ca-file: %w", err).Fixf("name a PEM file that exists, or give its text under `files`")
	}
	return client, nil
}
