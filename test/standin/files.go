package main

import (
	"crypto/rand"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

func write(path string, content []byte, mode os.FileMode) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(renameio.WriteFile(path, content, mode, renameio.WithTempDir(filepath.Dir(path))))
}

func link(target, path string) { check(renameio.Symlink(target, path)) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// text returns a file's trimmed content, or nothing if it is missing.
func text(path string) string {
	content, _ := os.ReadFile(path)
	return strings.TrimSpace(string(content))
}

// keptRandom returns the hex digits in a file, which it makes up on first use.
func keptRandom(path string, digits int) string {
	if !exists(path) {
		write(path, []byte(randomHex(digits)+"\n"), 0o600)
	}
	return text(path)
}

func randomHex(digits int) string {
	random := make([]byte, digits/2)
	must(rand.Read(random))
	return hex.EncodeToString(random)
}
