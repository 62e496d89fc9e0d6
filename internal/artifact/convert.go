package artifact

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"runtime"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// Decoding xz is by far the slowest part of an install. But `xz -T`, the
// default since 5.6, writes independent blocks that state their size, so each
// can become a zstd frame on a core of its own.
const (
	xzFrameSize = 12       // of a stream's header, and of its footer
	xzBlockHead = 20       // enough of a block to hold its sizes
	xzMaxBlock  = 32 << 20 // unpacked, as up to xz -6; larger ones would take too much memory
	xzWorkers   = 4
)

// convert recompresses an archive to what upstream reads.
func convert(w io.Writer, r io.Reader) error {
	packed := buffer(r)
	for room := int64(maxArchiveSize); ; {
		head, _ := packed.Peek(xzFrameSize + xzBlockHead) // an error comes again with the next read
		if _, sized := xzBlockAt(head[min(len(head), xzFrameSize):]); sniff(head) != xzFormat || !sized {
			plain, err := decompress(packed)
			if err != nil {
				return err
			}
			defer plain.Close()
			_, err = toZstd(w, limited(plain, room))
			return err
		}
		if err := convertXZStream(w, packed, &room); err != nil {
			return err
		} else if _, err := packed.Peek(1); err != nil {
			return unlessEOF(err)
		}
	}
}

func toZstd(w io.Writer, plain io.Reader) (int64, error) {
	encoder, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return 0, err
	}
	n, err := io.Copy(encoder, plain)
	return n, errors.Join(err, encoder.Close())
}

// xzBlock is a block's size in the file, without its checksum, and unpacked.
type xzBlock struct{ packed, plain int64 }

func xzBlockAt(head []byte) (_ xzBlock, sized bool) {
	const statesSizes = 0xc0
	if len(head) < 2 || head[0] == 0 || head[1]&statesSizes != statesSizes {
		return xzBlock{}, false
	}
	packed, n := binary.Uvarint(head[2:])
	plain, m := binary.Uvarint(head[2+max(n, 0):])
	headerSize := (int64(head[0]) + 1) * 4
	return xzBlock{headerSize + aligned(int64(packed)), int64(plain)}, n > 0 && m > 0 && plain <= xzMaxBlock && packed <= 2*xzMaxBlock
}

func aligned(size int64) int64 { return (size + 3) &^ 3 }

// convertXZStream takes one stream off r, and its unpacked size off room.
func convertXZStream(w io.Writer, r *bufio.Reader, room *int64) (err error) {
	header := make([]byte, xzFrameSize)
	if _, err := io.ReadFull(r, header); err != nil {
		return err
	}
	checkSize := map[byte]int64{1: 4, 4: 8, 10: 32}[header[7]] // CRC-32, CRC-64, SHA-256

	var pending []func() ([]byte, error)
	writeUntil := func(left int) {
		for ; len(pending) > left; pending = pending[1:] {
			frame, failed := pending[0]()
			if err = cmp.Or(err, failed); err == nil {
				_, err = w.Write(frame)
			}
		}
	}
	for err == nil {
		head, _ := r.Peek(xzBlockHead)
		block, sized := xzBlockAt(head)
		if !sized {
			err = skipXZIndex(r)
			break
		} else if *room -= block.plain; *room < 0 {
			err = tooLarge(maxArchiveSize)
			break
		}
		stream := append(bytes.Clone(header), make([]byte, block.packed+checkSize)...)
		if _, err = io.ReadFull(r, stream[xzFrameSize:]); err == nil {
			pending = append(pending, startXZBlock(stream, block))
			writeUntil(min(runtime.NumCPU(), xzWorkers) - 1)
		}
	}
	writeUntil(0)
	return err
}

// startXZBlock converts a stream that ends after its first block, and returns the way to wait for that.
func startXZBlock(stream []byte, block xzBlock) func() ([]byte, error) {
	var frame bytes.Buffer
	done := make(chan error, 1)
	go func() {
		decoder, err := xz.NewReader(bytes.NewReader(stream))
		if err == nil {
			var n int64
			if n, err = toZstd(&frame, decoder); n == block.plain && errors.Is(err, io.ErrUnexpectedEOF) {
				err = nil // it has checked the block, and misses the next
			}
		}
		done <- err
	}()
	return func() ([]byte, error) { err := <-done; return frame.Bytes(), err }
}

// skipXZIndex reads from the end of a stream's blocks to the next stream.
func skipXZIndex(r *bufio.Reader) error {
	var index []byte
	next := func() uint64 {
		number, _ := binary.ReadUvarint(r) // a cut index shows at its footer
		index = binary.AppendUvarint(index, number)
		return number
	}
	if next() != 0 {
		return errors.New("one of its xz blocks is unlike the first")
	}
	for range 2 * min(next(), maxArchiveSize>>20) {
		next()
	}
	const crcSize = 4
	end := make([]byte, aligned(int64(len(index)))-int64(len(index))+crcSize+xzFrameSize)
	if _, err := io.ReadFull(r, end); err != nil || !bytes.HasSuffix(end, []byte("YZ")) {
		return cmp.Or(unlessEOF(err), io.ErrUnexpectedEOF)
	}
	for padding, _ := r.Peek(1); bytes.Equal(padding, []byte{0}); padding, _ = r.Peek(1) {
		_, _ = r.Discard(1)
	}
	return nil
}
