package artifact

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// directSize is the size from which a file is written past the page cache.
const directSize = blockSize

// scratchFile makes an executable file without a name, which even a kill cannot leave behind.
func scratchFile(dir string) (*os.File, error) {
	if file, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o700); err == nil {
		return file, nil
	}
	return unlinkedFile(dir)
}

// reopen closes file and returns it open for reading only.
func reopen(file *os.File) (*os.File, error) {
	reading, err := os.Open(fmt.Sprint("/proc/self/fd/", file.Fd()))
	if err != nil { // a chroot may lack /proc
		reading, err = os.Open(file.Name())
	}
	return reading, errors.Join(err, file.Close())
}

// writeBehind returns a writer that sends each block on to the disk, so that
// the final sync finds little left to do.
func writeBehind(file *os.File) io.Writer { return &behindWriter{file: file} }

type behindWriter struct {
	file   *os.File
	offset int64
}

func (w *behindWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	_ = unix.SyncFileRange(int(w.file.Fd()), w.offset, int64(n), unix.SYNC_FILE_RANGE_WRITE)
	w.offset += int64(n)
	return n, err
}

// writeDirect returns a writer for a file of about size bytes, in the blocks of
// [pump]. Direct I/O saves a copy, and leaves a small machine its page cache.
func writeDirect(file *os.File, size int64) (io.Writer, error) {
	if size < directSize {
		return writeBehind(file), nil
	}
	if err := unix.Fallocate(int(file.Fd()), 0, 0, size); errors.Is(err, unix.ENOSPC) {
		return nil, &fs.PathError{Op: "write", Path: file.Name(), Err: err}
	}
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return writeBehind(file), nil
	}
	return directWriter{file}, nil
}

type directWriter struct{ file *os.File }

func (w directWriter) Write(p []byte) (int, error) {
	const page = 4096
	n, err := w.file.Write(p[:len(p)&^(page-1)])
	if n == len(p) || err != nil && !errors.Is(err, unix.EINVAL) {
		return n, err
	}
	// The file's end is not aligned, and some file systems refuse any write.
	if _, err := unix.FcntlInt(w.file.Fd(), unix.F_SETFL, 0); err != nil {
		return n, err
	}
	more, err := w.file.Write(p[n:])
	return n + more, err
}
