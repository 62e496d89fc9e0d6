package config

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/rkeboot/rkeboot/internal/fetch"
	"github.com/rkeboot/rkeboot/internal/host"
	"github.com/rkeboot/rkeboot/internal/report"
)

// DefaultPath is where rkeboot looks first for its file.
const DefaultPath = "/etc/rkeboot/config.yaml"

// instanceDir is where cloud-init keeps this instance's user-data.
const instanceDir = "/var/lib/cloud/instance"

var errTooLarge = fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)

// Read returns the file at a path, at an https URL, or on stdin for "-", out
// of whatever wraps it.
func Read(ctx context.Context, out *report.Output, path string, stdin io.Reader) (Document, error) {
	switch {
	case path == "-":
		data, err := readLimited(stdin)
		return named("stdin", data, err)
	case strings.HasPrefix(path, "https://"):
		out.Learn(urlSecrets(path)...)
		data, err := download(ctx, path)
		if err != nil {
			return Document{}, report.Failf(report.Invalid, "cannot read the file: %w", err).Fixf("%s", fetch.Advice(err))
		}
		return named(fetch.Display(path), data, nil)
	case strings.Contains(path, "://"):
		return Document{}, report.Failf(report.Invalid, "--config takes only https URLs, since the file holds the token and decides what runs as root").
			Fixf("serve it over https, or copy it to this machine")
	}
	data, err := readFile(path)
	return named(path, data, err)
}

func download(ctx context.Context, address string) ([]byte, error) {
	client, err := fetch.New(fetch.Options{})
	if err != nil {
		return nil, err
	}
	return client.Get(ctx, address, maxFileSize)
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readLimited(file)
}

func readLimited(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errTooLarge
	}
	return data, err
}

// named unwraps what was read from a place meant for rkeboot, where a plain
// text is the file whatever it looks like.
func named(origin string, data []byte, readErr error) (Document, error) {
	parts, err := partsOf(origin, data, readErr)
	if err != nil {
		return Document{}, err
	}
	if len(parts) == 1 && !parts[0].cloudConfig {
		return Document{Origin: origin, Text: parts[0].text}, nil
	}
	document, err := extract(origin, parts)
	if errors.Is(err, errNoDocument) {
		return document, report.Failf(report.Invalid, "%s is user-data that holds no rkeboot file", origin).
			Fixf("write the file to %s with write_files, or drop the #cloud-config line if this is the file itself", DefaultPath)
	}
	return document, err
}

// partsOf takes the result of a read, and unpacks it.
func partsOf(origin string, data []byte, err error) (parts []part, _ error) {
	if err == nil {
		parts, err = unpack(data)
	}
	if err != nil {
		return nil, unreadable(origin, err)
	}
	return parts, nil
}

func unreadable(origin string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	failure := report.Failf(report.Invalid, "cannot read %s: %w", origin, err)
	if errors.Is(err, fs.ErrPermission) {
		return failure.Fixf("run as root, or name a file that you can read with --config")
	}
	return failure.Fixf("give --config an rkeboot file, or user-data that carries one")
}

// Discover yields the files that a machine was given, the most specific
// first: [DefaultPath], cloud-init's copy of the user-data, then config drives
// and NoCloud disks. User-data that holds none is passed over.
func Discover(root host.Root) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		for _, source := range []func(host.Root) (Document, error){fromDefaultPath, fromCloudInit, configDrive.document, noCloud.document} {
			if document, err := source(root); !errors.Is(err, errNoDocument) && !yield(document, err) {
				return
			}
		}
	}
}

func fromDefaultPath(root host.Root) (Document, error) {
	data, err := readFile(root.Path(DefaultPath))
	if host.IsAbsent(err) {
		return Document{}, errNoDocument
	}
	return named(DefaultPath, data, err)
}

// fromCloudInit reads the user-data as delivered, then the copy in which
// cloud-init has fetched what #include names.
func fromCloudInit(root host.Root) (Document, error) {
	const origin = instanceDir + "/user-data.txt"
	for _, name := range []string{origin, origin + ".i"} {
		parts, err := partsIn(root, name)
		if err != nil {
			return Document{}, err
		}
		if parts, err = rendered(root, parts); err != nil {
			return Document{}, err
		}
		if document, err := extract(origin, parts); !errors.Is(err, errNoDocument) {
			return document, err
		}
	}
	return Document{}, errNoDocument
}

func partsIn(root host.Root, name string) ([]part, error) {
	data, err := readFile(root.Path(name))
	if host.IsAbsent(err) {
		return nil, nil
	}
	return partsOf(name, data, err)
}

// rendered replaces Jinja templates by what cloud-init made of them.
func rendered(root host.Root, parts []part) ([]part, error) {
	var plain []part
	var copies []string
	for _, p := range parts {
		switch {
		case !p.template:
			plain = append(plain, p)
		case p.cloudConfig && rkebootKey.MatchString(p.text):
			return nil, report.Failf(report.Invalid, "the rkeboot key cannot be read from a Jinja template: cloud-init's rendered copy respells values, 0644 as 420").
				Fixf("carry the file in write_files, which keeps its text")
		case p.cloudConfig:
			copies = append(copies, instanceDir+"/cloud-config.txt")
		default:
			copies = append(copies, slices.DeleteFunc(root.List(instanceDir+"/scripts", "*"), func(name string) bool {
				info, err := root.Stat(name)
				return err == nil && info.IsDir() // it holds vendor-data's scripts
			})...)
		}
	}
	slices.Sort(copies)
	for _, name := range slices.Compact(copies) {
		inner, err := partsIn(root, name)
		if err != nil {
			return nil, err
		}
		plain = append(plain, inner...)
	}
	return plain, nil
}
