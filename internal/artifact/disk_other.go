//go:build !linux

package artifact

import (
	"errors"
	"io"
	"os"
	"syscall"
)

func scratchFile(dir string) (*os.File, error) { return unlinkedFile(dir) }

func writeBehind(file *os.File) io.Writer { return file }

func writeDirect(file *os.File, _ int64) (io.Writer, error) { return file, nil }

func reopen(file *os.File) (*os.File, error) {
	fd, err := syscall.Dup(int(file.Fd()))
	return os.NewFile(uintptr(fd), file.Name()), errors.Join(err, file.Close())
}
