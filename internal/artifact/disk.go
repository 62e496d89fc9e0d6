package artifact

import (
	"context"
	"errors"
	"os"
)

func unlinkedFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".rkeboot-")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Remove(file.Name()), file.Chmod(0o700)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// saveTo writes the asset to file and verifies it.
func (s *stream) saveTo(ctx context.Context, file *os.File) error {
	w, err := writeDirect(file, s.Size)
	if err != nil {
		return err
	}
	return s.copyTo(ctx, w)
}
