package config

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

// part is one text out of user-data's layers.
type part struct {
	text        string
	cloudConfig bool // by its first line or its MIME type
	template    bool // cloud-init renders it with Jinja
}

var (
	gzipMagic  = []byte{0x1f, 0x8b}
	mimeHeader = regexp.MustCompile(`(?i)\A(From .*\n)?([\w-]+:.*\n|[ \t].*\n)*?(mime-version:|content-type: *multipart/)`)
	jinjaLine  = regexp.MustCompile(`(?i)\A\s*## *template: *jinja.*`)
	// What cloud-init calls a part's type is the start of its first line.
	cloudConfigLine = regexp.MustCompile(`(?i)\A\s*#cloud-config\s`)
	archiveLine     = regexp.MustCompile(`(?i)\A\s*#cloud-config-archive\s`)
)

// unpacker takes user-data's layers off, within the limits.
type unpacker struct {
	parts    []part
	unpacked int
}

// unpack returns the texts inside any nesting of gzip, base64, MIME and cloud-config archives.
func unpack(data []byte) ([]part, error) {
	var u unpacker
	err := u.layer(bytes.NewReader(data), "", 0)
	return u.parts, err
}

func (u *unpacker) layer(from io.Reader, mediaType string, depth int) error {
	if depth > maxLayers {
		return fmt.Errorf("it has more than %d layers of gzip, base64 and MIME", maxLayers)
	}
	data, err := io.ReadAll(io.LimitReader(from, int64(maxUnpacked-u.unpacked+1)))
	if u.unpacked += len(data); u.unpacked > maxUnpacked {
		return fmt.Errorf("it unpacks to more than %d MiB", maxUnpacked>>20)
	} else if err != nil {
		return fmt.Errorf("it is cut short or damaged: %w", err)
	}
	if bytes.HasPrefix(data, gzipMagic) {
		inner, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return fmt.Errorf("it is cut short or damaged: %w", err)
		}
		return u.layer(inner, mediaType, depth+1)
	}
	text := plainText(data)
	if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text)); err == nil && len(decoded) > 0 {
		return u.layer(bytes.NewReader(decoded), mediaType, depth+1)
	}
	switch {
	case mimeHeader.MatchString(text[:min(len(text), 4096)]):
		if bytes.ContainsRune(data[:min(len(data), 4)], 0) { // UTF-16; otherwise a part may be binary
			data = []byte(text)
		}
		message, err := mail.ReadMessage(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff"))))
		if err != nil {
			return errors.New("its MIME header is malformed")
		}
		return u.entity(textproto.MIMEHeader(message.Header), message.Body, depth+1)
	case archiveLine.MatchString(text):
		return u.archive(text, depth+1)
	case len(text) > maxFileSize:
		return errTooLarge
	}
	header := jinjaLine.FindString(text)
	isCloudConfig := mediaType == "text/cloud-config" || cloudConfigLine.MatchString(text[len(header):])
	u.parts = append(u.parts, part{text, isCloudConfig, header != "" || mediaType == "text/jinja2"})
	return nil
}

// plainText gives a text one spelling, whichever editor saved it and whichever carrier brought it.
func plainText(data []byte) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data)) // these decoders replace what they cannot read
	return strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\r\n") + "\n"
}

func (u *unpacker) entity(header textproto.MIMEHeader, body io.Reader, depth int) error {
	mediaType, parameters, _ := mime.ParseMediaType(header.Get("Content-Type")) // with none, the content tells
	switch strings.ToLower(header.Get("Content-Transfer-Encoding")) {
	case "base64":
		body = base64.NewDecoder(base64.StdEncoding, body)
	case "quoted-printable":
		body = quotedprintable.NewReader(body)
	}
	if !strings.HasPrefix(mediaType, "multipart/") || depth > maxLayers {
		return u.layer(body, mediaType, depth)
	}
	for parts := multipart.NewReader(body, parameters["boundary"]); ; {
		inner, err := parts.NextRawPart()
		if err == io.EOF { // a wrapped EOF means that the last boundary is missing
			return nil
		} else if err != nil {
			return errors.New("its MIME parts are malformed or cut short")
		}
		if err := u.entity(inner.Header, inner, depth+1); err != nil {
			return err
		}
	}
}

func (u *unpacker) archive(text string, depth int) error {
	root, err := parseOne(text)
	if err != nil {
		return fmt.Errorf("line %d of its cloud-config-archive: %w", err.line, err)
	}
	for _, item := range root.Content {
		text, mediaType := item.Value, ""
		if item.Kind == yaml.MappingNode {
			text, mediaType = lookup(item, "content").text(), lookup(item, "type").text()
		}
		if mediaType == "" && !strings.HasPrefix(text, "#") {
			mediaType = "text/cloud-config"
		}
		if err := u.layer(strings.NewReader(text), mediaType, depth); err != nil {
			return err
		}
	}
	return nil
}
