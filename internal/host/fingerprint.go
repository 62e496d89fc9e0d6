package host

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"time"
)

// Fingerprint remembers a large file's digest, so that a later run need not
// read it. It holds no inode or ctime, which copying an image would change.
type Fingerprint struct {
	SHA256  string    `json:"sha256"`
	Size    int64     `json:"size"`
	ModTime time.Time `json:"modTime"`
}

// Seal fingerprints a file that was just written, given by its path on this
// machine. It dates the file to a past whole second: image builders keep no
// finer time, and any later write is then sure to move it.
func Seal(file, digest string) (Fingerprint, error) {
	past := time.Now().Truncate(time.Second).Add(-time.Second).UTC()
	if err := os.Chtimes(file, past, past); err != nil {
		return Fingerprint{}, err
	}
	info, err := os.Stat(file)
	if err != nil {
		return Fingerprint{}, err
	}
	return fingerprintOf(info, digest), nil
}

// Fingerprint returns the file's present fingerprint. It reads the file only
// if its size or time differs from every known one.
func (r Root) Fingerprint(name string, known ...Fingerprint) (Fingerprint, error) {
	file, err := os.Open(r.Path(name))
	if err != nil {
		return Fingerprint{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return Fingerprint{}, err
	}
	for _, k := range known {
		if info.Size() == k.Size && info.ModTime().Equal(k.ModTime) {
			return k, nil
		}
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fingerprintOf(info, hex.EncodeToString(hash.Sum(nil))), err
}

func fingerprintOf(info fs.FileInfo, digest string) Fingerprint {
	return Fingerprint{SHA256: digest, Size: info.Size(), ModTime: info.ModTime().UTC()}
}

// Digest returns the SHA-256 of data in hex.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
