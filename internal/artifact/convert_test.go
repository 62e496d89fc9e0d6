package artifact

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"testing"
)

// blocksOfXZ returns what `seq 1 3000 | xz -T2 --block-size=4KiB -1` wrote, and what it was given.
func blocksOfXZ(t testing.TB) (packed, plain []byte) {
	for n := range 3000 {
		plain = fmt.Appendln(plain, n+1)
	}
	return read(t, "testdata/blocks.xz"), plain
}

func plainBytes(data []byte) ([]byte, error) {
	plain, err := decompress(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	return io.ReadAll(limited(plain, maxSupportSize))
}

func converted(data []byte) ([]byte, error) {
	var frames bytes.Buffer
	if err := convert(&frames, bytes.NewReader(data)); err != nil {
		return nil, err
	}
	return plainBytes(frames.Bytes())
}

func TestXZBlocksAreConvertedInOrder(t *testing.T) {
	blocks, plain := blocksOfXZ(t)
	if _, sized := xzBlockAt(blocks[xzFrameSize:]); !sized {
		t.Fatal("the blocks do not state their sizes")
	}
	// As `cat` joins files: streams of either kind, with padding between them.
	got, err := converted(slices.Concat(blocks, make([]byte, 4), blocks, compress(t, "xz", plain), blocks))
	if err != nil || !bytes.Equal(got, bytes.Repeat(plain, 4)) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestDamagedXZBlocksNeverConvertToOtherBytes(t *testing.T) {
	blocks, plain := blocksOfXZ(t)
	for at := xzFrameSize + xzBlockHead; at < len(blocks); at += 7 {
		if _, err := converted(blocks[:at]); err == nil {
			t.Fatalf("a cut after %d bytes goes unnoticed", at)
		}
		flipped := bytes.Clone(blocks)
		flipped[at] ^= 1
		if got, err := converted(flipped); err == nil && !bytes.Equal(got, plain) {
			t.Fatalf("a flipped bit in byte %d gives other bytes", at)
		}
	}
}

func FuzzConvert(f *testing.F) {
	blocks, _ := blocksOfXZ(f)
	f.Add(blocks)
	f.Fuzz(func(t *testing.T, data []byte) {
		want, err := plainBytes(data)
		if got, failed := converted(data); err == nil && failed == nil && !bytes.Equal(got, want) {
			t.Errorf("%d bytes in place of %d", len(got), len(want))
		}
	})
}
